"""Studies of units, views, volumes, embeddings and ensembles, each against the same call."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import HOME
from scipy.special import expit
from studies import BIN, RUN, run
from volumes import LESION, Network, save_nifti, save_series, scans
from worlds import PLAIN, fair, network, world, write_world

from shortcut_audit.api import audit, audit_predictions, read_table

QUICK = {
    "stress": {"perturbations": PLAIN["perturbations"]},
    "review": {"images": 40, "heat_maps": 50},
}
TWO_VIEWS = """
from torch import nn
from torchvision.transforms.functional import to_tensor
from worlds import fair

class Both(nn.Module):
    def forward(self, mlo, cc, inputs):
        return fair(cc) + fair(mlo) / 4 + inputs[:, 0] / 100
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("worlds.py", "volumes.py"):
        shutil.copy(HOME / "tests" / name, name)


def studied(folder, dataset, model, *words, **keys):
    """Checks and runs a study, and returns its cases in the order of its table."""
    study = {
        "name": "s",
        "dataset": dataset,
        "models": [{"name": "ours", "threshold": 0.5} | model],
    }
    (folder / "s.yaml").write_text(yaml.safe_dump(study | keys))
    run([BIN / "shortcut-audit", "check", "s.yaml"], folder)
    done = subprocess.run([*RUN, "s.yaml", "--cores", "1", *words], capture_output=True, text=True)
    assert (folder / "results/s/report.html").exists(), done.stdout + done.stderr
    return read_table("results/s/cases.parquet").query("model == 'ours'")


def findings():
    return read_table("results/s/findings.parquet").groupby("check")["verdict"].first()


@pytest.mark.long
def test_volumes_in_nifti_and_dicom(tmp_path):
    values, labels, _ = scans(60)
    (root := tmp_path / "data/masks").mkdir(parents=True)
    names = [f"{number}" if number % 3 else f"{number}.nii.gz" for number in range(60)]
    mask = np.zeros_like(values[0])
    mask[LESION] = 1
    for number, (name, own) in enumerate(zip(names, values, strict=True)):
        (save_series if name.isdigit() else save_nifti)(own, root.parent / name)
        save_nifti(mask, root / f"{number}.nii", "LPI")
    (root.parent / f"1/IM{np.random.default_rng(0).permutation(16)[7]:03d}").unlink()
    pd.DataFrame({"Scan": names, "Finding": labels}).to_csv("data/labels.csv", index=False)
    dataset = {"root": "data", "metadata": "labels.csv", "volumes": True, "split": "test"}
    dataset |= {
        "columns": {"path": "Scan", "label": "Finding"},
        "anatomy": {"masks": "masks/{stem}.nii"},
    }
    model = {"factory": "volumes.py:Network", "output": "logits", "input": {"orientation": "RAS"}}
    cases = studied(tmp_path, dataset, model, **QUICK)
    expected = Network()(torch.tensor(np.delete(values, 1, 0)).float()[:, None]).sigmoid().detach()
    assert cases["score"].tolist() == pytest.approx(expected[:, 0].tolist(), abs=1e-5)
    ((path, reason),) = read_table("results/s/excluded.parquet").to_numpy()
    assert (path, "a missing slice" in reason) == ("1", True)
    assert set(cases["file-format"]) == {"NIfTI", "DICOM"}
    assert "background" in findings()
    assert "Slice 12 of 16" in (tmp_path / "results/s/cases.html").read_text()
    assert "Generators and the networks" in (tmp_path / "results/s/report.html").read_text()


@pytest.mark.long
def test_views_with_a_further_input_are_audited_and_watched_by_unit(tmp_path):
    known = world(240, (0, 0))
    table, dataset = write_world(known, tmp_path / "data")
    table = table.assign(cc=table["File"], mlo=table["File"].to_numpy()[::-1], Age=table.index % 50)
    table.to_csv("data/labels.csv", index=False)
    (tmp_path / "incoming").mkdir()
    table.assign(mlo=table["cc"], Age=99, Finding=None).to_csv("incoming/1.csv", index=False)
    (tmp_path / "nets.py").write_text(TWO_VIEWS)
    columns = {"views": ["cc", "mlo"], "label": "Finding", "unit": "Patient"}
    dataset |= {"columns": columns, "aggregate": "mean", "attributes": {"age": "Age"}}
    model = {"factory": "nets.py:Both", "output": "logits"}
    model["input"] = {"transform": "nets.py:to_tensor", "channels": 1, "further": "age"}
    cases = studied(tmp_path, dataset, model, monitor={"stream": "incoming"}, **QUICK)

    logits = fair(torch.tensor(known.images[:, None] / 255)).numpy()
    by_unit = (
        expit(logits + logits[::-1] / 4 + table["Age"].to_numpy() / 100).reshape(-1, 2).mean(1)
    )
    assert cases["score"].tolist() == pytest.approx(by_unit, abs=1e-5)
    assert {"further_inputs", "units", "marker"} <= set(findings().index)
    period = read_table("results/s/monitor/periods.parquet").iloc[0]
    flagged = (expit(1.25 * logits + 0.99).reshape(-1, 2).mean(1) >= 0.5).mean()
    assert (period["images"], period["flagged"]) == (120, pytest.approx(flagged))


@pytest.mark.long
def test_embeddings_without_images_are_searched_repaired_and_watched(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(1600) % 2
    at_site = random.random(1600) < np.take([0.2, 0.8], labels)
    vectors = random.normal(size=(1600, 16)) + np.outer(labels, np.arange(16) < 4)
    vectors = (vectors + 2.5 * np.outer(at_site, np.arange(16) >= 4)).astype(np.float32)
    head = torch.nn.Linear(16, 1)
    head.weight.data, head.bias.data = torch.tensor([[1.0] * 4 + [0.08] * 12]), torch.tensor([-3.2])
    torch.export.save(
        torch.export.export(
            head, (torch.zeros(2, 16),), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
        ),
        "head.pt2",
    )
    table = pd.DataFrame({"Finding": labels, "Site": at_site, "Keep": np.arange(1600) >= 100})
    table.to_csv("labels.csv", index=False), np.save("vectors.npy", vectors)
    (tmp_path / "incoming").mkdir()
    table[["Site"]].to_csv("incoming/1.csv", index=False)
    np.save("incoming/1.npy", vectors + np.where(np.arange(16) < 10, 1, -1) * (np.arange(16) >= 4))
    dataset = {
        "root": ".",
        "metadata": "labels.csv",
        "columns": {"label": "Finding"},
        "split": "test",
    }
    dataset |= {"attributes": {"site": "Site"}, "filters": {"column": "Keep", "keep": "True"}}
    model = {"weights": "head.pt2", "embeddings": "vectors.npy", "output": "logits"}
    cases = studied(tmp_path, dataset, model, repair={}, monitor={"stream": "incoming"})
    called = audit(head, vectors[100:], labels[100:], threshold=0.5, progress=False).tables["cases"]
    assert cases["score"].tolist() == pytest.approx(called["score"].tolist(), abs=1e-5)
    assert ((cases["hidden-1"] == "member") == at_site[100:]).mean() > 0.99
    repaired = torch.export.load("results/s/repair/ours/weights/head.pt2").state_dict["weight"][0]
    assert abs(repaired[4:].sum() / repaired[:4].sum()) < 0.24 / 4
    assert "appearance" in read_table("results/s/monitor/periods.parquet")["cause"].item()


@pytest.mark.long
def test_an_ensemble_of_checkpoints(tmp_path):
    known = world(200)
    _, dataset = write_world(known, tmp_path / "data")
    members = [network(dot) for dot in (0, 2)]
    for number, member in enumerate(members):
        torch.save(member.state_dict(), f"{number}.pt")
    model = {"factory": "worlds.py:network", "ensemble": ["0.pt", "1.pt"], "output": "logits"}
    model["input"] = {"size": 32, "channels": 1, "mean": 0, "std": 1}
    keys = QUICK | {"review": QUICK["review"] | {"show_images": False}}
    cases = studied(tmp_path, dataset, model, audits=["review"], **keys)
    page = (tmp_path / "results/s/report.html").read_text()
    assert page.count("<img") == page.count('class="plot"') > 0
    assert not list((tmp_path / "results/s/figures").glob("*.svg"))
    called = audit(members, known.images, known.labels, **PLAIN).tables["cases"]
    assert cases["score"].tolist() == pytest.approx(called["score"].tolist(), abs=1e-5)


@pytest.mark.long
def test_an_ensemble_of_columns_by_unit_at_a_new_site(tmp_path):
    random, y = np.random.default_rng(0), np.arange(2400) // 4 % 3 == 0
    table = pd.DataFrame({name: expit(3 * y - 2 + random.normal(size=2400)) for name in "ab"})
    table = table.assign(Exam=table.index // 4, Site=np.where(table.index < 1600, "A", "B"))
    table["Finding"] = pd.Series(y, dtype="Int64").where(table["Site"] == "A")
    table.to_csv("scores.csv", index=False)
    dataset = {
        "columns": {"label": "Finding", "unit": "Exam"},
        "aggregate": "max",
        "attributes": {"site": "Site"},
        "blank": "unlabelled",
    }
    model = {"predictions": "scores.csv", "ensemble": ["a", "b"], "output": "probabilities"}
    cases = studied(tmp_path, dataset, model, requirements={"target": {"site": "B"}})
    called = audit_predictions(table, "Finding", [["a"], ["b"]], unit="Exam", aggregate="max")
    assert cases["score"].tolist() == pytest.approx(called.tables["cases"]["score"].tolist())
    assert read_table("results/s/new_site/changes.parquet")["images"].item() == 200
