"""A whole folder of results that commit 30ef47d wrote opens today.

30ef47d.tar.xz has a tiny study with every audit, its external model and its results. The logs, the
jobs' records and the pages for a browser are left out. Never write it again with newer code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from shortcut_audit.api import load_classifier, load_study, read_table
from shortcut_audit.audits.explanations.sampler import trained_denoiser
from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.predictions import probabilities_in, read_predictions
from shortcut_audit.core.storage import load
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.description import DataDescription
from shortcut_audit.generators.causal import CausalModel
from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.generators.learned import Generator, posterior_of
from shortcut_audit.models.devices import CPU
from shortcut_audit.report.page import render_page, study_page
from shortcut_audit.study.verdicts import load_results, study_result

RESULTS = Path("results/tiny")
REVIEWED = {
    "small": "models/shortcut/small/seed-0/unmarked",
    "ours": "models/finished/ours",
    "small-repaired": "repair/small/model",
}


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("30ef47d.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_every_table_opens_whole():
    tables = list(RESULTS.rglob("*.parquet"))
    assert len(tables) > 80
    for table in tables:
        pd.testing.assert_frame_equal(read_table(table), pd.read_parquet(table))


@pytest.mark.parametrize("model", REVIEWED)
def test_a_reviewed_model_gives_the_predictions_that_were_stored(model):
    stored = read_predictions(RESULTS / f"predictions/review/{model}/real/clean.csv")
    samples = read_table(RESULTS / "samples.parquet")
    samples = samples[samples["sample_id"].isin(stored["sample_id"])]
    # An external model gets its own copy of the images.
    file = "data/prepared/14ac2ebe91d02838.npy" if model == "ours" else "images.npy"
    images = torch.from_numpy(np.load(RESULTS / file)[samples.index]) / 255
    logits = load_classifier(RESULTS / f"{REVIEWED[model]}.safetensors")(images)
    expected = probabilities_in(stored, samples)
    assert logits.softmax(dim=1).detach().numpy() == pytest.approx(expected, abs=1e-3)


def test_every_checkpoint_opens():
    openers = {
        "vae": lambda path: Generator.load(path, InferenceSettings(), CPU),
        "graph": CausalModel.from_path,
        "minimality": lambda path: posterior_of(path, CPU),
        "diffusion": lambda path: trained_denoiser(path, CPU),
    }
    checkpoints = list(RESULTS.rglob("*.safetensors"))
    assert len(checkpoints) == 14
    assert all(openers.get(path.stem, load_classifier)(path) for path in checkpoints)


@pytest.mark.long
def test_the_stored_results_give_the_stored_findings_and_a_report():
    study = load_study("study.yaml")
    # That commit had no acquisition check, which a new run adds.
    stored_audits = [name for name in study.planned_audits if name != "acquisition"]
    study = study.model_copy(update={"audits": stored_audits})
    files = {"samples": "samples.parquet", "images": "images.npy"}
    cohort = load(Cohort, {name: RESULTS / file for name, file in files.items()})
    results = load_results(study, RESULTS)
    result = study_result(study, cohort, results)

    keys = ["model", "check", "subject", "shift"]
    found, stored = (
        own.query("role != 'data'").sort_values([*keys, "value"], ignore_index=True)
        for own in (result.findings, read_table(RESULTS / "findings.parquet"))
    )
    # The bound that a regression fails by is corrected for the groups that the gate looks at.
    found.loc[found["check"] == "regression", "high"] = stored["high"]
    columns = [*keys, "verdict", "value", "low", "high"]
    pd.testing.assert_frame_equal(found[columns], stored[columns])

    record = json.loads((RESULTS / "run.json").read_text()) | {"devices": []}
    context = Context(study, cohort, result, record)
    files = {"labels": "checks/labels", "associations": "checks/summary", "leaks": "checks/leaks"}
    description = load(DataDescription, {k: RESULTS / f"{v}.parquet" for k, v in files.items()})
    page = render_page(study_page(context, results, description))
    assert all(f'<section id="{audit.name}"' in page for audit in study.planned)
