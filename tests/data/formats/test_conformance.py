import gzip
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from helpers import HOME, values
from publishers import PUBLISHED

from shortcut_audit.api import load_study
from shortcut_audit.cli.drafting.datasets import find_dataset
from shortcut_audit.cli.drafting.inputs import Inputs
from shortcut_audit.data.config.dataset import FormatName
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.formats.wilds import IDENTITIES
from shortcut_audit.data.images.files import build_array
from shortcut_audit.pipeline.steps.data import harmonise


def shipped(name, root):
    return load_study(HOME / f"config/studies/{name}.yaml", data_root=root).dataset


def test_every_named_format_is_tested_here():
    elsewhere = {"table", "folders", "phantom", "morphomnist", "civilcomments"}
    assert set(get_args(FormatName)) == set(FORMATS) == {*PUBLISHED, *elsewhere}


@pytest.mark.long
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_shipped_study_reads_the_publishers_layout(tmp_path, name, zipped):
    published = PUBLISHED[name]
    root = published.write(tmp_path / "data")
    for table in (root / table for table in published.tables if zipped):
        table.with_name(f"{table.name}.gz").write_bytes(gzip.compress(table.read_bytes()))
        table.unlink()
    dataset = shipped(name, root)
    rows = harmonise(dataset.source)["rows"]
    kept = rows[rows["reason"].isna()]
    kept = kept.assign(group_id=kept["group_id"].mask(kept["group_id"] == kept["sample_id"]))
    columns = [values(kept[c]) for c in ("class_name", "group_id", *published.attributes)]
    assert dict(zip(kept["path"], zip(*columns, strict=True), strict=True)) == published.samples
    assert values(rows["reason"].dropna()) == published.reasons
    files = build_array(list(kept["path"]), dataset.source, dataset.pixels, tmp_path / "a.npy")
    assert files["reason"].isna().all()
    assert find_dataset(Inputs(root), [])["format"] == name


def test_vindr_from_physionet_takes_the_majority_of_readers(tmp_path):
    root = PUBLISHED["vindr-cxr"].write(tmp_path)
    (root / "annotations").mkdir()
    (root / "annotations/image_labels_train.csv").write_text(
        "image_id,rad_id,Cardiomegaly,Other diseases,No finding\n"
        "a,R1,1,0,0\na,R2,0,0,1\na,R3,0,0,1\nb,R1,1,1,0\nb,R2,1,0,0\nb,R3,0,0,1\n"
    )
    (root / "annotations/image_labels_test.csv").write_text(
        "image_id,Cardiomegaly,Other disease,No finding\nt,1,0,0\n"
    )
    rows = harmonise(shipped("vindr-cxr", root).source)["rows"]
    assert values(rows["class_name"]) == ["no_finding", "cardiomegaly", "cardiomegaly"]
    assert values(rows["path"]) == ["train/a.dicom", "train/b.dicom", "test/t"]


def test_a_comment_mostly_goes_to_one_of_its_own_identities(tmp_path):
    table = pd.DataFrame(0.0, range(3000), IDENTITIES)
    table.loc[:1999, ["female", "muslim", "black"]] = 0.5, 1, 0.4
    table.loc[2000:] = np.nan
    table = table.assign(comment_text='Well, "yes"\nand no', toxicity=[0.49, 0.5, 1] * 1000)
    table.to_csv(tmp_path / "all_data_with_identities.csv")
    rows = harmonise(shipped("civilcomments", tmp_path).source)["rows"]
    assert values(rows["class_name"]) == ["civil", "toxic", "toxic"] * 1000
    assert set(rows["text"]) == {'Well, "yes"\nand no'}
    named, unnamed = (own["identity"].value_counts(True) for own in (rows[:2000], rows[2000:]))
    assert named[["female", "muslim"]].tolist() == pytest.approx([0.4 + 0.1 / 7] * 2, abs=0.03)
    assert unnamed.tolist() == pytest.approx([1 / 8] * 8, abs=0.03)


def test_five_hospitals_become_one_study_with_common_labels_and_attributes(tmp_path):
    dataset = shipped("no-finding", tmp_path)
    for part in dataset.parts:
        PUBLISHED[part.format].write(tmp_path / part.root)
    rows = harmonise(dataset.source)["rows"]
    kept = rows[rows["reason"].isna() & rows["_found"]]
    normal = kept[kept["label"] == 0]
    assert values(normal["domain"]) == ["mimic", "chexpert", "nih", "padchest", "vindr"]
    assert values(normal["sex"]) == ["F", "M", "F", "F", "M"]
    assert set(kept.loc[kept["label"] == 1, "domain"]) == set(normal["domain"])
    assert (kept.groupby("group_id")["domain"].nunique() == 1).all()
    assert all((tmp_path / path).is_file() for path in kept["path"])


@pytest.mark.parametrize("path", sorted(HOME.glob("config/studies/*.yaml")), ids=lambda p: p.stem)
def test_each_shipped_study_is_valid_and_named_as_its_file(path):
    assert load_study(path).name == path.stem
