import pandas as pd
import pytest
from helpers import write_dataset, write_pictures

from shortcut_audit.api import load_study
from shortcut_audit.cli import main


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


@pytest.mark.parametrize(("folder", "format"), [("nih-chestxray14", "nih"), ("ham10000",) * 2])
def test_the_draft_for_a_real_dataset_passes_its_check(init, real_data, folder, format):
    study = init(real_data / folder)
    assert (study.dataset.format, len(study.shifts)) == (format, 1)
