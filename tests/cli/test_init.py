import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import encoded, picture, write_dataset, write_pictures
from publishers import PUBLISHED

from shortcut_audit.api import load_study
from shortcut_audit.cli import main
from shortcut_audit.cli.drafting.datasets import completed, find_dataset
from shortcut_audit.cli.drafting.inputs import Inputs
from shortcut_audit.data.config.dataset import Pixels
from shortcut_audit.data.images.files import decoded
from shortcut_audit.data.splits import with_splits
from shortcut_audit.pipeline.steps.data import harmonise


@pytest.fixture
def init(tmp_path):
    def init(folder):
        assert main(["init", str(folder), "--out", str(tmp_path / "study.yaml")]) == 0
        return load_study(tmp_path / "study.yaml")

    return init


def test_an_unknown_table_is_understood(init, tmp_path):
    write_dataset(root := tmp_path / "my data", count=240, labels=("Effusion", "No"))
    table = pd.read_csv(root / "labels.csv", dtype=str)
    table["File"] = table["File"].str.removeprefix("images/")
    (root / "labels.csv").write_text("Export\n\n" + table.to_csv(sep=";"))
    study = init(root)
    assert study.dataset.path_template == "images/{File}"
    assert (study.dataset.columns.label, study.dataset.columns.group) == ("Finding", "Patient")
    assert list(study.dataset.classes) == ["No", "Effusion"]
    assert study.shifts[0].attribute == "site"


def test_a_tree_needs_no_table_and_a_study_is_never_overwritten(init, tmp_path, capsys):
    write_pictures(tmp_path / "data", [f"{kind}/{n}.png" for kind in "ab" for n in range(20)])
    assert init(tmp_path / "data").dataset.layout == "class"
    assert main(["init", str(tmp_path / "data"), "--out", str(tmp_path / "study.yaml")]) == 1
    assert "exists already" in capsys.readouterr().err


@pytest.fixture
def table(tmp_path):
    write_dataset(tmp_path, count=120, labels=("nevus", "melanoma", "nevus"))
    return pd.read_csv(tmp_path / "labels.csv", dtype=str)


def samples_of(study):
    rows = harmonise(study.dataset.source)["rows"]
    return with_splits(rows[rows["reason"].isna()], study.dataset.split, 0)


@pytest.mark.parametrize("names", [("nevus", "melanoma"), ("wart", "carcinoma")])
def test_the_positive_class_is_the_finding_and_is_stated(init, table, tmp_path, capfd, names):
    table.replace({"nevus": names[0], "melanoma": names[1]}).to_csv(tmp_path / "labels.csv")
    assert tuple(init(tmp_path).dataset.classes) == names
    printed = capfd.readouterr()
    assert f"{names[1]!r} is the positive class" in printed.out
    assert f"The positive class is {names[1]!r}" in printed.err


def test_a_supplied_split_is_used_or_asked_about(init, table, tmp_path, capfd):
    splits = ["train"] * 88 + ["", ""] + ["Test"] * 30
    table.assign(split=splits).to_csv(tmp_path / "labels.csv", index=False)
    tested = samples_of(init(tmp_path)).query("split == 'test'")
    assert tested["path"].tolist() == table["File"][90:].tolist()
    table.assign(split=[0] * 90 + [1] * 30).to_csv(tmp_path / "labels.csv", index=False)
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "other.yaml")]) == 1
    assert "split_map" in capfd.readouterr().err


def test_the_split_of_a_named_format_is_used(tmp_path):
    root = PUBLISHED["chexpert"].write(tmp_path)
    assert completed(find_dataset(Inputs(root), []))[0]["columns"] == {"split": "split"}


def test_columns_of_flags_are_classes_or_tasks_and_never_attributes(init, table, tmp_path):
    flags = {name: 1.0 * (table.index % 3 == n) for n, name in enumerate(["MEL", "NV", "BCC"])}
    table = table.drop(columns="Finding").assign(**flags)
    table.to_csv(tmp_path / "labels.csv", index=False)
    study = init(tmp_path)
    assert samples_of(study)["class_name"].tolist() == list(flags) * 40
    assert list(study.dataset.attributes) == ["site"]
    (tmp_path / "study.yaml").unlink()
    table.assign(NV=1 * (table.index % 4 == 0)).to_csv(tmp_path / "labels.csv", index=False)
    assert list(init(tmp_path).dataset.attributes) == ["site"]
    assert "# tasks: [MEL, NV, BCC]" in (tmp_path / "study.yaml").read_text()


def write_container(kind, root, split, images, labels):
    names = [f"{n}.png" for n in range(len(images))]
    if kind == "parquet":
        cells = [{"bytes": encoded(own), "path": None} for own in images]
        told = {"info": {"features": {"label": {"names": ["normal", "sick"]}}}}
        table = pa.table(
            {"image": cells, "label": labels}, metadata={"huggingface": json.dumps(told)}
        )
        pq.write_table(
            table,
            root / f"{split}-00000-of-00001-{split.encode().hex() * 2}.parquet",
            row_group_size=7,
        )
    elif kind == "jsonl":
        (root / split).mkdir()
        for name, image in zip(names, images, strict=True):
            image.save(root / split / name)
        table = pd.DataFrame({"file_name": names, "label": labels})
        table.to_json(root / split / "metadata.jsonl", orient="records", lines=True)
    else:
        arrays = dict(np.load(file)) if (file := root / "mnist.npz").exists() else {}
        added = {f"{split}_images": np.array(images), f"{split}_labels": np.c_[labels]}
        np.savez_compressed(file, **arrays, **added)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["parquet", "jsonl", "npz"])
def test_a_container_gives_its_images_labels_and_split(init, tmp_path, kind):
    (root := tmp_path / "data").mkdir()
    images, labels = [picture(n) for n in range(90)], [n % 2 for n in range(90)]
    for split, rows in {"test": slice(30), "train": slice(30, 90)}.items():
        write_container(kind, root, split, images[rows], labels[rows])
    study = init(root)
    samples = samples_of(study)
    assert (samples["label"].tolist(), (samples["split"][:30] == "test").all()) == (labels, True)
    assert set(samples["class_name"]) == ({"normal", "sick"} if kind == "parquet" else {"0", "1"})
    found = decoded(samples["path"].tolist(), study.dataset.source, Pixels(image_size=32))
    np.testing.assert_array_equal(found[:, 0], images)


@pytest.mark.long
@pytest.mark.parametrize(("folder", "format"), [("nih-chestxray14", "nih"), ("ham10000",) * 2])
def test_the_draft_for_a_real_dataset_passes_its_check(init, real_data, folder, format):
    study = init(real_data / folder)
    assert (study.dataset.format, len(study.shifts)) == (format, 1)


def drafted(root, **columns):
    write_pictures(root, files := columns.pop("file", [f"{n}.png" for n in range(60)]))
    pd.DataFrame({"file": files, **columns}).to_csv(root / "labels.csv", index=False)
    return completed(find_dataset(Inputs(root), []))[0]


THIRD = np.arange(60) % 3


@pytest.mark.parametrize(
    "names",
    [("N", "Y"), ("0_normal", "1_sick"), ("NoFinding", "Mass"), ("normal", "non-small cell")],
)
def test_a_rare_negative_class_stays_negative(tmp_path, names):
    assert tuple(drafted(tmp_path, label=np.where(THIRD == 0, *names))["classes"]) == names


@pytest.mark.parametrize(
    ("columns", "split"),
    [
        ({"is_training": THIRD > 0}, "is_training"),
        ({"split": np.where(THIRD, "", "test")}, "split"),
        ({"file": [f"{'train' if n % 4 else 'test'}/{n}.png" for n in range(60)]}, "file"),
    ],
)
def test_other_ways_to_supply_a_split_are_noticed(tmp_path, columns, split):
    assert drafted(tmp_path, label=np.arange(60) % 2, **columns)["columns"]["split"] == split


def test_flags_beside_the_labels_stay_attributes(tmp_path):
    others = {"smoker": np.arange(60) // 5 % 2, "portable": np.arange(60) // 7 % 2}
    found = drafted(tmp_path, disease=np.where(THIRD, "well", "ill"), **others)
    assert (found["columns"]["label"], list(found["attributes"])) == ("disease", list(others))
    classes = {name: n == THIRD for n, name in enumerate(["No Finding", "Edema", "Mass"])}
    found = drafted(tmp_path, **classes, **others)
    assert (list(found["classes"]), list(found["attributes"])) == (list(classes), list(others))
