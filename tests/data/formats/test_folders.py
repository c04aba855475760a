from itertools import product

import pytest
from helpers import rows_of, write_pictures

from shortcut_audit.core.errors import AuditError

CLASSES = ["cat", "dog, small"]
STRAYS = [
    "logo.png",
    ".ipynb_checkpoints/cat/0.png",
    "__MACOSX/cat/0.png",
    "{}/cat/._0.png",
    "{}/cat/.thumbnails/0.png",
    "{}/cat/old/0.png",
    "{}/figures/0.png",
]


def tree(root, *levels):
    paths = ["/".join(parts) for parts in product(*levels, ["0.png", "1.JPG", "2.tif"])]
    write_pictures(root, paths)
    return paths


@pytest.mark.parametrize(
    ("outer", "column", "expected"),
    [
        (["."], "split", {"train val test"}),
        (["unpacked"], "split", {"train val test"}),
        (["Train", "test"], "split", {"train val", "test"}),
        (["photo", "sketch"], "domain", {"photo", "sketch"}),
    ],
)
def test_a_tree_is_recognised_and_strays_are_neither_class_nor_sample(
    tmp_path, outer, column, expected
):
    paths = tree(tmp_path, outer, CLASSES)
    write_pictures(tmp_path, [stray.format(outer[0]) for stray in STRAYS])
    (tmp_path / outer[0] / "cat/Thumbs.db").write_text("x")
    (tmp_path / outer[0] / "empty").mkdir()
    kept = rows_of(format="folders", root=tmp_path).query("reason.isna()")
    assert set(kept["path"]) == {path.removeprefix("./") for path in paths}
    assert sorted(set(zip(kept["label"], kept["class_name"], strict=True))) == [*enumerate(CLASSES)]
    assert set(kept[column]) == expected


def test_patients_within_classes_are_not_taken_for_classes(tmp_path):
    tree(tmp_path, ["ill"], ["p1", "p2"])
    tree(tmp_path, ["well"], ["p3", "p4"])
    with pytest.raises(AuditError, match=r"dataset\.layout"):
        rows_of(format="folders", root=tmp_path)
    rows = rows_of(format="folders", root=tmp_path, layout="class/group")
    classes = rows.groupby("group_id")["class_name"].first()
    assert classes.tolist() == ["ill", "ill", "well", "well"]


def test_masks_are_no_samples_unless_a_class_is_named_so(tmp_path):
    images = tree(tmp_path / "a", CLASSES, ["images"])
    tree(tmp_path / "a", CLASSES, ["masks"])
    write_pictures(tmp_path / "a", ["cat/images/0_mask.png"])
    kept = rows_of(format="folders", root=tmp_path / "a").query("reason.isna()")
    assert (set(kept["path"]), set(kept["class_name"])) == (set(images), set(CLASSES))
    tree(tmp_path / "b", ["mask", "no_mask"])
    rows = rows_of(format="folders", root=tmp_path / "b", classes={"a": "mask", "b": "no_mask"})
    assert rows["reason"].isna().all()


def test_a_folder_that_may_be_a_class_or_masks_is_asked_about(tmp_path):
    tree(tmp_path, ["mask", "no_mask", "scarf", "thumbnails"])
    with pytest.raises(AuditError, match=r"folder 'mask' may hold a class.*dataset\.classes"):
        rows_of(format="folders", root=tmp_path)
