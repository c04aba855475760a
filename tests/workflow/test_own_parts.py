import numpy as np
import pandas as pd
import pytest
import torch
from helpers import write_dataset

from shortcut_audit.api import load_classifier, read_table
from shortcut_audit.cli import main

NETS = """
from torch import nn

class Net(nn.Module):
    def __init__(self, classes, channels, size):
        super().__init__()
        self.body = nn.Conv2d(channels, 4, 3, 2, 1)
        self.head = nn.Linear(size * size, classes)

    def forward(self, images):
        return self.head(self.body(images).relu().view(len(images), -1))

def build(classes, channels, size):
    return Net(classes, channels, size)
"""
EDITS = "def invert(images):\n    return float(open('white.txt').read()) - images\n"
READERS = """
import json
import pandas as pd

def read(root):
    return pd.DataFrame(json.loads((root / "labels.json").read_text()))
"""


@pytest.fixture
def study(project):
    dataset = write_dataset(root := project.folder / "data", 120)
    table = pd.read_csv(root / dataset.pop("metadata"))
    (root / "labels.json").write_text(table.to_json(orient="records"))
    (root / "labels.csv").unlink()
    for name, code in {"nets.py": NETS, "edits.py": EDITS, "readers.py": READERS}.items():
        (project.folder / name).write_text(code)
    (project.folder / "white.txt").write_text("1")
    project.use(
        name="own",
        dataset=dataset | {"reader": "readers.py:read", "image_size": 16},
        models=[{"name": "net", "arch": "nets.py:build", "training": {"epochs": 8}}],
        edits={"invert": "edits.py:invert"},
        shortcut={"inject_p": [100], "markers": [{"kind": "corner", "size": 0.3}]},
    )
    return project


@pytest.mark.slow
def test_a_study_reads_trains_and_edits_with_the_users_functions_and_notices_changes(study):
    study.snakemake()
    results = study.folder / "results/own"
    assert len(read_table(results / "samples.parquet")) == 120
    findings = read_table(results / "findings.parquet").set_index("check")
    assert findings.at["custom_edit", "subject"] == "invert"
    assert findings.at["planted_marker", "value"] > 0.5

    classifier = load_classifier(results / "models/shortcut/net/seed-0/unmarked.safetensors")
    edited = pd.read_csv(results / "predictions/review/net/edited/edit-invert.csv")
    rows = pd.Index(read_table(results / "samples.parquet")["sample_id"]).get_indexer(
        edited["sample_id"]
    )
    inverted = 1 - torch.from_numpy(np.load(results / "images.npy")[rows]) / 255
    assert classifier(inverted).softmax(1)[:, 1].tolist() == pytest.approx(
        [*edited["p_1"]], abs=1e-5
    )

    study.edit("white.txt", "1", "0.9")
    stale = study.rules("-n")
    assert "predict_edited" in stale
    assert "train_marked" not in stale
    study.edit("nets.py", "relu", "tanh")
    stale = study.rules("-n")
    assert "train_marked" in stale
    assert "harmonise" not in stale
    torch.save(classifier.network.state_dict(), study.folder / "start.pt")
    start = "pretrained: start.pt\n  input: {mean: 0.5, std: 0.25}\n  arch:"
    study.edit(study.study, "arch:", start)
    assert "fetch_weights" in study.rules("-n")
    study.edit("data/labels.json", "effusion", "normal")
    assert "harmonise" in study.rules("-n")


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("nets.py", "return Net(classes, channels, size)", "return None", "must return a torch"),
        ("nets.py", "-1))", "-1)).softmax(1)", "ends in a softmax"),
        ("nets.py", "size * size, classes", "size * size, 1", "a logit for each class"),
        ("edits.py", "- images", "- images[0]", "turns the shape"),
        ("edits.py", "def invert", "def other", "has no function 'invert'"),
        ("readers.py", "labels.json", "absent.json", "The reader readers.py:read failed"),
    ],
)
def test_check_names_a_mistake_in_the_users_code(
    study, file, old, new, message, monkeypatch, capfd
):
    study.edit(file, old, new)
    monkeypatch.chdir(study.folder)
    assert main(["check", study.study]) == 1
    assert message in capfd.readouterr().err
