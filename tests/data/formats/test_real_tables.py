"""The publishers' own tables, which come with TorchXRayVision."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from helpers import rows_of, write_pictures

from shortcut_audit.data.config.dataset import Source
from shortcut_audit.pipeline.steps.data import harmonise

TABLES = Path(find_spec("torchxrayvision").origin).with_name("data")


def test_padchest_leaves_out_what_its_labels_do_not_settle(tmp_path):
    name = "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv.gz"
    columns = ["ImageID", "PatientID", "Projection", "Labels", "StudyDate_DICOM", "PatientBirth"]
    table = pd.read_csv(TABLES / name, usecols=columns, dtype=str)
    table = table[table["Labels"].str.contains("normal'|unchanged", na=False)]
    table.to_csv(tmp_path / name.removesuffix(".gz"), index=False)
    rows = harmonise(Source(format="padchest", root=tmp_path), needs_images=False)["rows"]
    reasons, kept = rows["reason"].value_counts(), rows[rows["reason"].isna()]
    assert reasons["labelled normal beside findings"] == 217
    assert reasons["labelled only as unchanged"] > 3_700
    assert (kept["_label"].str.contains("' ?normal'") == (kept["class_name"] == "no_finding")).all()


def test_vindr_has_the_published_numbers(tmp_path):
    (tmp_path / "train.csv.gz").symlink_to(TABLES / "vinbigdata-train.csv.gz")
    rows = harmonise(Source(format="vindr-cxr", root=tmp_path), needs_images=False)["rows"]
    assert rows["class_name"].value_counts().to_dict() == {"no_finding": 10_606, "finding": 4_394}


def test_chexpert_is_found_in_the_folders_of_todays_download(tmp_path):
    table = pd.read_csv(TABLES / "chexpert_train.csv.gz", nrows=60)
    (first := tmp_path / "CheXpert-v1.0 batch 1 (validate & csv)").mkdir()
    table.to_csv(first / "train.csv", index=False)
    paths = table["Path"].str.replace("-small/train", " batch 2 (train 1)")
    write_pictures(tmp_path, paths)
    rows = rows_of(format="chexpert", root=tmp_path)
    assert rows["path"].tolist() == paths.tolist()
    assert (rows["class_name"] == "no_finding").tolist() == (table["No Finding"] == 1).tolist()
