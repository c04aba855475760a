import os
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from browsing import seen_in
from helpers import write_dataset
from PIL import Image

from shortcut_audit.api import load_classifier, load_study, read_table
from shortcut_audit.cli import main

LABELS = ("normal", "<img src=x onerror=alert(1)> & <b>effusion</b>")
BRIGHTNESS = """
import torch

class Brightness(torch.nn.Module):
    def forward(self, images):
        return {"score": 40 * (images.mean(dim=(1, 2, 3)) - 0.5), "other": images}
"""


def run(project, *arguments):
    command = [sys.executable, "-c", "import sys, shortcut_audit.cli as c; sys.exit(c.main())"]
    environment = os.environ | {"PYTHONPATH": str(project.folder / "src")}
    return subprocess.run(
        [*command, "run", project.study, "--cores", "1", *arguments],
        cwd=project.folder, env=environment, capture_output=True, text=True,
    )  # fmt: skip


@pytest.mark.long
def test_a_model_that_reads_the_site_fails_the_gate_and_nothing_is_trained(
    project, tmp_path, chromium
):
    dataset = write_dataset(tmp_path / "data", 160, LABELS)
    table = pd.read_csv(tmp_path / "data/labels.csv")
    scores = []
    for file, site, label in table[["File", "Hospital", "Finding"]].to_numpy():
        pixels = np.asarray(Image.open(tmp_path / "data" / file)) // 2 + 24 + 60 * (site == "B")
        Image.fromarray(np.uint8(pixels + 20 * LABELS.index(label))).save(tmp_path / "data" / file)
        scores.append(0.1 + 0.8 * LABELS.index(label))
    table[["File"]].assign(score=scores).to_csv(project.folder / "scores.csv", index=False)
    (project.folder / "nets.py").write_text(BRIGHTNESS)
    swayed = {
        "name": "swayed",
        "factory": "nets.py:Brightness",
        "output": "logits",
        "tensor": "score",
    }
    swayed |= {
        "input": {"size": 32, "mean": 0, "std": 1},
        "card": {"Intended use": "<b>Triage</b>"},
    }
    fair = {
        "name": "fair",
        "predictions": "scores.csv",
        "output": "probabilities",
        "threshold": 0.9,
    }
    dataset |= {"classes": {own: [own] for own in LABELS}, "image_size": 32, "split": "test"}
    project.use(name="own", dataset=dataset, models=[swayed, fair], audits=["shortcut"])

    done = run(project, "--strict")
    assert done.returncode == 1
    assert "swayed: fail" in done.stdout, done.stderr
    results = project.folder / "results/own"
    assert [file.name for file in results.rglob("*.safetensors")] == ["swayed.safetensors"]
    findings = read_table(results / "findings.parquet")
    by_site = findings.query("check == 'difference' and subject == 'site'").set_index("model")
    assert by_site["verdict"].to_dict() == {"swayed": "fail", "fair": "pass"}
    assert by_site["value"].tolist() == pytest.approx([1, 0], abs=0.05)
    assert "cause is not established" in by_site["reason"]["swayed"]

    project.snakemake("--report", "report.zip")
    assert any(
        name.endswith("findings.parquet")
        for name in zipfile.ZipFile(project.folder / "report.zip").namelist()
    )
    text = seen_in(chromium, results / "report.html")
    for words in (
        LABELS[1],
        "<b>Triage</b>",
        "only external ones",
        "a table of predictions or of embeddings cannot",
    ):
        assert words in text
    assert not any(words in text for words in (".png", "nets.py", str(tmp_path)))

    project.use(name="own", dataset=dataset, models=[fair])
    project.snakemake("strict")


@pytest.mark.slow
def test_a_finished_copy_of_a_trained_model_gets_its_scores_in_every_audit(finished):
    results = finished.folder / "results/smoke"
    trained = load_classifier(results / "models/stress/scanner-A-to-B/small/seed-0.safetensors")
    program = torch.export.export(trained, (torch.zeros(8, 1, 32, 32),))
    torch.export.save(program, finished.folder / "copy.pt2")
    copy = "{name: copy, weights: copy.pt2, output: logits, input: {size: 32, mean: 0, std: 1}}"
    finished.edit(finished.study, "models:\n", f"models:\n  - {copy}\n")
    finished.edit(finished.study, "  inject_p: 100\n", "  subjects: copy\n")
    finished.edit(
        finished.study, "diffusion: {width: 8, steps: 60}", "diffusion: {width: 2, steps: 2}"
    )
    # It gets the very pixels of its original, where a user's model has an exact resize of its own.
    key = load_study(finished.folder / finished.study).models[0].preprocessing.key
    (prepared := results / "data/prepared").mkdir()
    np.save(prepared / f"{key}.npy", images := np.load(results / "images.npy"))
    np.save(prepared / f"{key}.zooms.npy", np.ones((len(images), 2), np.float32))
    assert not {"train_marked", "train_on_source", "redraw"} & finished.rules()
    for table, keys in {
        "stress/summary": ["test", "generator", "metric"],
        "oodselect/scanner-A-to-B/model_scores": ["subset", "metric"],
    }.items():
        values = read_table(results / f"{table}.parquet").pivot(
            index=keys, columns="model", values="value"
        )
        np.testing.assert_allclose(values["copy"], values["small"], atol=0.02)
    assert set(read_table(results / "explanations/summary.parquet")["model"]) == {"copy"}
    checks = read_table(results / "findings.parquet").query("model == 'copy'")["check"]
    assert set(checks) >= {"auc", "reliance", "subgroup", "marker", "perturbation", "forecast"}
    assert "leakage" not in set(checks)


def test_check_opens_each_model_and_says_what_a_run_will_do(project, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(project.folder)
    (project.folder / "nets.py").write_text(BRIGHTNESS)
    dataset = write_dataset(tmp_path / "data") | {"split": "test"}
    model = {"factory": "nets.py:Brightness", "output": "logits", "tensor": "score"}
    model |= {"input": {"size": 32, "mean": 0, "std": 1}}
    wrong = [{"name": "a", "output": "probabilities"}, {"name": "b", "factory": "nets.py:Other"}]
    shift = {"attribute": "site", "source": "A", "target": "B"}
    models = [model | own for own in [{"name": "sound"}, *wrong]]
    project.use(name="own", dataset=dataset, models=models, shifts=[shift])
    assert main(["check", project.study]) == 1
    said = capfd.readouterr().err
    for words in (
        "The positive class is 'normal'",
        "The model 'sound' scored 32 grey images of 32 px",
        "The outputs of the model 'a' run from",
        "nets.py has no function 'Other'",
        "'stress' is skipped: it trains networks of its own",
    ):
        assert words in said
    assert not (project.folder / "results").exists()
