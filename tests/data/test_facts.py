import numpy as np
import pandas as pd
import pytest
from helpers import dicom
from PIL import Image
from worlds import PLAIN, fair, world

from shortcut_audit.api import AuditError, audit
from shortcut_audit.data.config.dataset import FACTS
from shortcut_audit.data.facts import with_facts
from shortcut_audit.data.images.headers import header_facts

COUNT = 600
KNOWN = world(COUNT, (0, 0))
SECOND = KNOWN.groups % 2 == 1


def audited(model, images, **options):
    return audit(model, images, KNOWN.labels, **PLAIN | {"discovery": False} | options)


def saved(folder, is_second, second):
    for row, image in enumerate(KNOWN.images):
        name, options = second if is_second[row] else ("jpg", {"quality": 95})
        Image.fromarray(image).save(file := folder / f"{row}.{name}", **options)
        yield file


def levels(result):
    rows = result.summary.dropna(subset="level").query("other_level.isna()")
    return rows.groupby("attribute")["level"].agg(lambda own: sorted(set(own))).to_dict()


@pytest.mark.parametrize(
    ("name", "options", "mode", "expected"),
    [
        ("jpg", {"quality": 75}, "RGB", ("JPEG", "RGB", "8 bits", "quality 75, 4:2:0")),
        ("jpg", {"quality": 30}, "L", ("JPEG", "L", "8 bits", "quality 30")),
        ("png", {}, "I;16", ("PNG", "I;16", "16 bits", "")),
        ("tif", {"compression": "tiff_lzw"}, "L", ("TIFF", "L", "8 bits", "tiff_lzw")),
    ],
)
def test_a_header_gives_its_facts(tmp_path, name, options, mode, expected):
    Image.new(mode, (30, 20)).save(file := tmp_path / f"a.{name}", **options)
    facts = header_facts(file.read_bytes())
    found = [facts.get(f"file-{name}", "") for name in ("format", "mode", "depth", "compression")]
    assert (*found[:3], found[3].split(", tables")[0]) == expected
    assert (facts["width"], facts["height"]) == (30, 20)


def facts_of(**columns):
    files = pd.DataFrame({"width": 10, "height": 10} | columns)
    return with_facts(pd.DataFrame({"group_id": files.index}), files, FACTS).drop(
        columns="group_id"
    )


def test_a_fact_becomes_an_attribute_only_where_it_divides_the_images_in_a_new_way():
    half, few = np.arange(100) < 50, np.arange(100) < 9
    columns = {"file-format": half, "file-compression": ~half, "file-mode": few}
    assert list(facts_of(**columns, width=np.where(np.arange(100) % 2, 10, 20))) == [
        "file-format",
        "file-size",
    ]


def test_sizes_that_all_differ_are_cut_into_quartiles():
    sizes = facts_of(width=np.arange(100, 200), height=np.arange(100, 200))["file-size"]
    assert sizes.value_counts().tolist() == [25] * 4
    assert sizes[0] == "100 px to 124 px"


def test_a_model_that_fails_on_one_kind_of_file_fails_with_no_column(tmp_path):
    def wants_detail(batch):
        blocks = batch.diff()[..., 7::8].abs().mean(dim=(1, 2, 3))
        return fair(batch) - 6 * (blocks > 1.25 * batch.diff().abs().mean(dim=(1, 2, 3)))

    files = list(saved(tmp_path, SECOND, ("jpg", {"quality": 30})))
    result = audited(wants_detail, files)
    assert [level[:10] for level in levels(result)["file-compression"]] == [
        "quality 30",
        "quality 95",
    ]
    assert set(result.findings.query("verdict == 'fail'")["cause"]) >= {"file-compression"}
    assert "file-compression" in result.tables["cases"]
    assert not levels(audited(wants_detail, files, facts=[]))


def test_where_the_class_decides_the_format_the_test_set_fails(tmp_path):
    result = audited(fair, list(saved(tmp_path, KNOWN.labels, ("png", {}))))
    findings = result.findings.set_index("check")
    assert findings.loc["confounding", ["verdict", "subject"]].tolist() == ["fail", "file-format"]
    assert findings.loc["acquisition", ["verdict", "cause"]].tolist() == [
        "inconclusive",
        "file-format",
    ]


@pytest.mark.long
def test_many_facts_leave_a_fair_model_its_pass_and_no_identifier_is_shown(tmp_path):
    random, files = np.random.default_rng(0), []
    tags = ["Manufacturer", "ManufacturerModelName", "SoftwareVersions", "InstitutionName"]
    for row, image in enumerate(KNOWN.images):
        own = {tag: f"{tag[:9]}-{random.integers(8)}" for tag in [*tags, "StationName"]}
        files.append(tmp_path / f"{row}.dcm")
        files[-1].write_bytes(dicom(image, WindowCenter=128, WindowWidth=256, **own))
    results = [audited(fair, files, attributes={"sex": SECOND}, facts=own) for own in (None, [])]
    assert levels(results[0])["dicom-institution"] == [f"no. {n}" for n in range(1, 9)]
    assert len(levels(results[0])) == 6
    assert [result.verdict for result in results] == ["pass", "pass"]
    results[0].save_cases(tmp_path / "cases.html")
    for text in (results[0].render(results[0]), (tmp_path / "cases.html").read_text()):
        assert "Manufactu-3" in text
        assert "Instituti-" not in text
        assert "StationNa-" not in text


def test_facts_alone_earn_no_pass_and_arrays_have_their_sizes():
    images = [
        np.kron(own, np.ones((1 + large,) * 2, np.uint8))
        for own, large in zip(KNOWN.images, SECOND, strict=True)
    ]
    result = audited(lambda x: fair(x[..., :: x.shape[-1] // 32, :: x.shape[-1] // 32]), images)
    assert levels(result) == {"file-size": ["32 x 32", "64 x 64"]}
    assert result.findings.query("verdict != 'pass'")["check"].tolist() == ["coverage"]


def test_a_misspelt_fact_is_refused():
    with pytest.raises(AuditError, match=r"facts.*file-size"):
        audited(fair, KNOWN.images, facts=["file_size"])
