"""Studies of a table of predictions, and of several tasks."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, scored
from helpers import write_dataset
from PIL import Image
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from studies import RUN, run

from shortcut_audit.api import audit_predictions, compare_predictions, read_table
from shortcut_audit.cli import main

HALVES = """
import torch

class Halves(torch.nn.Module):
    def forward(self, images):
        return 30 * (images.unflatten(3, (2, -1)).mean(dim=(1, 2, 4)) - 0.45)
"""
MODEL = {"name": "m", "predictions": "scores.csv", "output": "probabilities"}
DATASET = {"columns": {"label": "y", "group": "patient"}, "attributes": {"site": "site"}}


@pytest.fixture
def table(project):
    rows, random = cohort(1200)
    rows = scored(rows, random, np.where(rows["site"] == "A", 0.95, 0.5), 0.9)
    rows = rows.drop(columns=["sex", "age"]).assign(patient=rows.index // 2 + 1000)
    rows.to_csv(project.folder / "scores.csv", index=False)
    return rows


@pytest.mark.long
def test_a_table_alone_gets_the_findings_that_python_gives(project, table):
    (training := pd.DataFrame({"Patient": range(1030)})).to_csv(project.folder / "train.csv")
    project.use(name="own", dataset=DATASET, models=[MODEL | {"trained_on": "train.csv"}])
    assert "m: fail" in run([*RUN, project.study, "--strict"], project.folder, False)
    assert "These findings fail" in project.snakemake("strict", succeeds=False)
    training.columns = ["patient"]
    ours = audit_predictions(table, "y", "p", "site", "patient", name="m", training=training)
    results, columns = project.folder / "results/own", ["check", "verdict", "value", "cause"]
    pd.testing.assert_frame_equal(
        read_table(results / "findings.parquet")[columns], ours.findings[columns]
    )
    assert "patient or a copy of 60 of 1,200 test images" in (results / "report.html").read_text()


@pytest.mark.long
def test_a_study_gates_one_table_by_another_as_python_does(project, table):
    table["q"] = table["p"].mask((table["y"] == 0) & (table.index % 3 == 0), 0.9)
    table.to_csv(project.folder / "scores.csv", index=False)
    models = [MODEL | {"name": name, "head": head} for name, head in (("new", "q"), ("old", "p"))]
    project.use(name="own", dataset=DATASET, models=models, compare=[["new", "old"]])
    project.snakemake()
    results = project.folder / "results/own"
    ours = compare_predictions(table, "y", "q", "p", "site", "patient")
    pd.testing.assert_frame_equal(read_table(results / "comparison/summary.parquet"), ours.summary)
    assert len(read_table(results / "comparison/cases.parquet")) == len(ours.tables["cases"]) > 0
    gate = read_table(results / "findings.parquet").query("check == 'regression'")
    assert gate[["model", "verdict", "metric"]].values.tolist() == [["new", "fail", "specificity"]]
    assert "“new” against “old”" in (results / "report.html").read_text()


@pytest.mark.long
def test_a_study_has_pythons_bands_missing_labels_balance_and_accepted_losses(project):
    rows, random = cohort(3000)
    rows = scored(rows, random, 0.7, 0.9).assign(patient=rows.index)
    rows["q"] = rows["p"].mask(rows.eval("y == 0 and site == 'B' and patient % 4 == 0"), 0.9)
    rows["y"] = rows["y"].where((rows["p"] >= 0.5) | (rows.index % 3 == 0))
    rows.loc[rows.index[rows["y"].isna()][:7], ["p", "q"]] = None
    rows.to_csv(project.folder / "scores.csv", index=False)
    attributes = {"site": "site", "band": {"column": "age", "bins": [50]}}
    accepted = {"group": {"site": "B"}, "metric": ["specificity", "auc"], "loss": 0.4}
    gate = {"balance": ["site"], "accept": [accepted | {"reason": "Agreed."}]}
    project.use(
        name="own",
        dataset=DATASET | {"attributes": attributes},
        models=[
            MODEL | {"name": name, "head": head} for name, head in (("new", "q"), ("old", "p"))
        ],
        compare={"pairs": [["new", "old"]]} | gate,
        review={"labelled_by_score": True},
    )
    project.snakemake()
    results, given = project.folder / "results/own", (attributes, "patient")
    ours = compare_predictions(rows, "y", "q", "p", *given, labelled_by_score=True, **gate)
    pd.testing.assert_frame_equal(read_table(results / "comparison/summary.parquet"), ours.summary)
    old = audit_predictions(rows, "y", "p", *given, labelled_by_score=True, name="old")
    pd.testing.assert_frame_equal(read_table(results / "review/old/summary.parquet"), old.summary)
    assert old.summary.query("metric == 'sensitivity'")["value"].iloc[0] == pytest.approx(
        0.7, abs=0.04
    )
    page = (results / "report.html").read_text()
    assert "is accepted: Agreed." in page
    assert "7 test images without a label" in page


@pytest.mark.long
def test_tasks_from_a_table_whose_images_are_elsewhere(project, table):
    labels = table["y"].map({0: "No Finding", 1: "Mass"}) + ["|Edema", "", ""] * 400
    paths = "/mnt/pacs/" + table.index.astype(str) + ".png"
    metadata = table[["site", "patient"]].assign(file=paths, labels=labels.mask(table.index < 50))
    metadata.to_csv(project.folder / "labels.csv", index=False)
    scores = {"file": paths, "prob_Edema": [0.03, 0.01, 0.02] * 400, "prob_Mass": table["p"]}
    pd.DataFrame(scores)[::-1].to_csv(project.folder / "scores.csv", index=False)
    dataset = DATASET | {"metadata": "labels.csv", "tasks": ["Mass", "Edema"]}
    dataset |= {"columns": {"path": "file", "label": "labels"}, "label_separator": "|"}
    project.use(name="own", dataset=dataset, models=[MODEL | {"threshold": {"Edema": 0.03}}])
    project.snakemake()
    results = project.folder / "results/own"
    areas = read_table(results / "review/summary.parquet").query("metric == 'auc' and level.isna()")
    assert areas["value"].tolist() == pytest.approx(
        [roc_auc_score(table["y"][50:], table["p"][50:]), 1]
    )
    findings = pd.DataFrame(
        json.loads((results / "findings.json").read_text())["models"]["m"]["findings"]
    )
    assert set(findings.query("verdict != 'pass'")["task"]) == {"Mass"}
    page = (results / "report.html").read_text()
    assert "1 of its 2 tasks" in page
    assert "Leakage was not checked" in page
    assert "crosses the splits" not in page


@pytest.mark.slow
def test_a_multi_label_network_is_reviewed_and_edited_for_each_task(project, tmp_path):
    dataset = write_dataset(root := tmp_path / "data", 120)
    table, random = pd.read_csv(root / "labels.csv"), np.random.default_rng(0)
    table[["left", "right"]] = labels = random.integers(2, size=(120, 2))
    brightness = (90 + 40 * labels + random.normal(0, 15, (120, 2))).round()
    for file, halves in zip(table["File"], brightness, strict=True):
        Image.fromarray(np.uint8(np.tile(halves.repeat(16), (32, 1)))).save(root / file)
    table.assign(left=table["left"].mask(table.index < 20)).to_csv(root / "labels.csv")
    (project.folder / "nets.py").write_text(HALVES)
    model = {"name": "m", "factory": "nets.py:Halves", "output": "logits", "head": [1, 0]}
    dataset |= {"columns": {"path": "File"}, "tasks": ["right", "left"], "split": "test"}
    model["input"] = {"size": 32, "mean": 0, "std": 1}
    project.use(name="own", dataset=dataset | {"image_size": 32}, models=[model])
    project.snakemake()
    results = project.folder / "results/own"
    stored = pd.read_csv(results / "predictions/review/m/real/clean.csv")[["p_1", "p_0"]]
    np.testing.assert_allclose(stored, expit(30 * (brightness / 255 - 0.45)), atol=1e-4)
    summary = read_table(results / "review/summary.parquet")
    sizes = summary.query("metric == 'auc'").groupby("task")["n"].max()
    assert sizes.to_dict() == {"left": 100, "right": 120}
    edited = read_table(results / "findings.parquet").query("check == 'perturbation'")
    assert edited.set_index("task")["verdict"].to_dict() == {"left": "fail", "right": "fail"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "model", "words"),
    [
        ({"dataset": DATASET | {"tasks": ["y", "z"]}}, {}, "'z' is neither a column nor a label"),
        ({"dataset": DATASET | {"tasks": ["y", "site"]}}, {}, "a task's label is 1, 0 or blank"),
        ({"dataset": DATASET | {"metadata": "study.yaml"}}, {}, "dataset.columns.path"),
        ({"requirements": {"target": {"site": "C"}}}, {}, "Its values are 'A', 'B'"),
        ({"requirements": {"sensitivity": {"sick": 0.9}}}, {}, "names 'sick'"),
        ({}, {"threshold": {"y": 0.2}}, "Give one number"),
        ({}, {"trained_on": {"table": "scores.csv", "column": "id"}}, "trained_on.column"),
    ],
)
def test_check_names_a_mistake(project, table, monkeypatch, capfd, study, model, words):
    monkeypatch.chdir(project.folder)
    project.use(**{"name": "own", "dataset": DATASET, "models": [MODEL | model]} | study)
    assert main(["check", project.study]) == 1
    assert words in capfd.readouterr().err


@pytest.mark.long
def test_no_verdict_outlives_its_model_in_a_copy_a_backup_or_a_run_that_stops(project, table):
    results, scores = project.folder / "results", project.folder / "scores.csv"
    project.use(name="own", dataset=DATASET, models=[MODEL])
    project.snakemake()
    shutil.copytree(results / "own", results / "copy")
    table.assign(p=1.5 * (table.index == 7)).to_csv(scores, index=False)
    assert "has no record" in project.snakemake("--config", "name=copy", succeeds=False)
    assert "row 9 ('1.5'): a probability" in project.snakemake(succeeds=False)
    assert not [*results.glob("own/report.html"), *results.glob("own/findings.*")]
    shutil.copytree(results / "copy", results / "own", dirs_exist_ok=True)
    assert "has no record" in project.snakemake(succeeds=False)


@pytest.mark.long
def test_the_report_holds_no_identifier_free_text_or_path(project, table, tmp_path):
    """A note in a label's cell, a name in an attribute's, and a filter of patients."""
    table = table.astype({"y": str}).assign(patient="MRN" + table["patient"].astype(str))
    table.loc[5, "y"], table.loc[6, "site"] = "ask Erika Muster 1950-01-01", "Max Muster's ward"
    table.to_csv(project.folder / "scores.csv", index=False)
    dataset = DATASET | {"classes": {"well": "0", "sick": "1"}}
    dataset |= {"filters": [{"column": "patient", "drop": ["MRN1010", "MRN1011"]}]}
    model = MODEL | {"predictions": str(project.folder / "scores.csv")}
    project.use(name="own", dataset=dataset, models=[model])
    project.snakemake()
    page = (project.folder / "results/own/report.html").read_text()
    page = re.sub('"data:[^"]*"', "", page)  # Any four letters occur in a picture's code.
    assert "among the 2 listed values" in page
    assert [words for words in ("Muster", "MRN1", str(tmp_path)) if words in page] == []


@pytest.mark.long
def test_a_site_without_labels_gets_an_estimate_and_takes_its_worklist_back(project):
    random, y = np.random.default_rng(0), np.arange(2400) % 3 == 0
    table = pd.DataFrame({"site": np.repeat(["A", "B"], 1200), "y": np.where(y, "ill", "healthy")})
    table["p"] = expit(2 * y - 1 + 1.2 * (table["site"] == "B") + random.normal(size=2400))
    table = table.assign(patient=table.index, file="=" + table.index.astype(str) + ".png")
    table.assign(y=table["y"][:1200]).to_csv(project.folder / "scores.csv", index=False)
    dataset = DATASET | {"columns": DATASET["columns"] | {"path": "file"}}
    study = {"dataset": dataset, "models": [MODEL], "requirements": {"target": {"site": "B"}}}
    new_site = {"prevalence_at": {"b": 0.333}}
    project.use(name="own", **study, new_site=new_site)
    project.snakemake()
    results = project.folder / "results/own"

    def specificity():
        rows = read_table(results / "new_site/summary.parquet")
        return rows.query("method == 'estimate' and metric == 'specificity'").iloc[0]

    true = (table["p"] < 0.5)[1200:][~y[1200:]].mean()
    assert specificity()["low"] < true < specificity()["high"]
    forecast = read_table(results / "findings.parquet").query("check == 'forecast'")
    assert forecast[["verdict", "subject"]].values.tolist() == [["fail", "site B"]]
    sheet = pd.read_csv(results / "new_site/worklist.csv")[:200]
    assert list(sheet) == ["order", "path"]
    assert sheet["path"].str.startswith("'=").all()

    sheet["Label"] = sheet["path"].str[1:].map(table.set_index("file")["y"]).str.upper()
    project.use(name="own", **study, new_site=new_site | {"labels": "returned.csv"})
    sheet.assign(Label="unwell").to_csv(project.folder / "returned.csv", index=False)
    assert "this is no class" in project.snakemake(succeeds=False)
    sheet.to_csv(project.folder / "returned.csv", sep=";", index=False)
    project.snakemake()
    assert specificity()["n"] == 200
    assert specificity()["low"] < true < specificity()["high"]
    assert "200 labels show a sensitivity of" in (results / "report.html").read_text()
    sheet[:100].to_csv(project.folder / "returned.csv", index=False)
    assert "estimate_new_site" in project.rules("-n")
