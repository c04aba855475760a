import pytest
from helpers import picture, values, write_pictures

from shortcut_audit.core.errors import AuditError

FILES = ["images/0.png", "images/1.png"]


@pytest.mark.parametrize(
    "pattern",
    [
        "images\\{n}.png",
        "./images//{n}.png",
        "IMAGES/{n}.PNG",
        "images/{n}",
        "{root}/images/{n}.png",
        "C:\\Users\\x\\images\\{n}.png",
        "/mnt/old/images/{n}.png",
    ],
)
def test_a_path_is_found_however_it_is_written(harmonised, tmp_path, pattern):
    rows = harmonised({"File": [pattern.format(n=n, root=tmp_path) for n in range(2)]})
    assert values(rows["path"]) == FILES


@pytest.mark.parametrize("template", ["images/{Patient}.png", "im*/{Patient}.png", "**/{Patient}"])
def test_a_template_builds_the_path(harmonised, template):
    assert values(harmonised({"Patient": [0, 1]}, path_template=template)["path"]) == FILES


def test_two_different_files_that_fit_are_not_chosen_between(harmonised, tmp_path):
    write_pictures(tmp_path, ["masks/1.png"])
    with pytest.raises(AuditError, match=r"row 3 .*different files fit"):
        harmonised({"Patient": [0, 1]}, path_template="**/{Patient}.png")


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_path_that_leaves_the_root_needs_permission(harmonised, tmp_path, tmp_path_factory, way):
    outside = tmp_path_factory.mktemp("outside")
    picture().save(outside / "x.png")
    (tmp_path / "link").symlink_to(outside)
    folder = {"relative": f"images/../../{outside.name}", "absolute": outside, "link": "link"}[way]
    cells = {"File": [FILES[0], f"{folder}/x.png"]}
    with pytest.raises(AuditError, match=r"row 3 .*allow_outside_root"):
        harmonised(cells)
    assert harmonised(cells, allow_outside_root=True)["_found"].all()


def test_paths_from_two_machines_in_other_spellings(harmonised):
    rows = harmonised({"File": ["C:\\a\\Images\\0.PNG", "/mnt/b/images/1"]})
    assert values(rows["path"]) == FILES
