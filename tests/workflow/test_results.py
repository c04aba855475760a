import html
import json
import re

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from helpers import HOME, write_dataset
from sklearn.metrics import roc_auc_score

from shortcut_audit.api import audit, load_classifier, load_study, read_table
from shortcut_audit.audits.review.criteria import UNEXPLAINED
from shortcut_audit.core.files import FORMAT_KEY

KEYS = {
    "review": [
        *("model", "task", "attribute", "level", "reference", "other_attribute", "other_level"),
        *("class_name", "basis", "test", "threshold"),
    ],
    "shortcut": ["model", "seed", "marker", "inject_p", "other_p", "mode"],
    "stress": ["model", "seed", "shift", "generator", "test", "unreliable"],
    "counterfactuals": ["shift", "generator", "intervention", "attribute", "cycles", "temperature"],
    "explanations": [
        *("model", "marker", "inject_p", "method", "cone", "x0_prediction", "masked"),
        *("pairs", "source", "target", "oracle"),
    ],
    "oodselect": ["shift", "loss", "method", "size", "models"],
}


@pytest.mark.parametrize("audit", KEYS)
def test_a_summary_has_one_estimate_or_reason_for_each_key(smoke, audit):
    summary = read_table(smoke / audit / "summary.parquet")
    notes = ["bias"] if audit == "review" else []
    assert list(summary) == [*KEYS[audit], *notes, "metric", "value", "low", "high", "n", "reason"]
    assert not summary.duplicated([*KEYS[audit], "metric"]).any()
    assert (summary["low"].notna() != summary["reason"].notna()).all()


def test_tables_carry_a_version_and_the_run_is_recorded(smoke):
    assert all(FORMAT_KEY.encode() in pq.read_schema(p).metadata for p in smoke.rglob("*.parquet"))
    record = json.loads((smoke / "run.json").read_text())
    assert record["study"]["models"][0]["training"]["batch_size"] == 32
    assert torch.__version__.startswith(record["packages"]["torch"])


def test_checkpoint_predictions_and_summary_agree(smoke):
    samples = read_table(smoke / "samples.parquet").query("split == 'test'")
    classifier = load_classifier(smoke / "models/shortcut/small/seed-0/unmarked.safetensors")
    images = torch.from_numpy(np.load(smoke / "images.npy")[samples.index]) / 255
    scores = classifier(images).softmax(dim=1)[:, 1].detach().numpy()
    stored = pd.read_csv(smoke / "predictions/shortcut/small/seed-0/unmarked/clean.csv")
    assert stored.query("split == 'test'")["p_1"].to_numpy() == pytest.approx(scores, abs=1e-5)
    summary = read_table(smoke / "shortcut/summary.parquet").set_index(["metric", "inject_p"])
    expected = roc_auc_score(samples["label"].astype(int), scores)
    assert summary["value"]["auc", 0] == pytest.approx(expected, abs=1e-3)
    assert summary["value"]["reliance", 100] > 0.8 > 0.3 > abs(summary["value"]["reliance", 0])


def test_true_counterfactuals_pass_the_judge_and_their_null_edits_are_the_originals(smoke):
    store = smoke / "counterfactuals/scanner-A-to-B/generated/truth"
    originals = np.load(smoke / "images.npy")[read_table(store / "samples.parquet")["row"]]
    np.testing.assert_array_equal(np.load(store / "null_edit.npy"), originals)
    summary = read_table(smoke / "counterfactuals/summary.parquet")
    shares = summary.query("generator == 'truth'").set_index("metric")["value"]
    assert shares["accuracy"] > 0.9 > 0.1 > shares["accuracy_null_edit"]
    true, made = (np.load(s / "counterfactual.npy") for s in (store, store.with_name("vae")))
    (distance,) = summary.query("metric == 'truth_l1'")["value"]
    assert distance == pytest.approx(np.abs(true.astype(int) - made).mean())


def test_the_report_is_self_contained_and_each_section_opens_with_its_finding(smoke):
    page = (smoke / "report.html").read_text()
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert (
        len(re.findall(r'</h2>(?:\s*<p class="note back">.*)*\s*<p class="finding">', page))
        == page.count("<section")
        == 14
    )
    assert all("Synthetic" in text for text in re.findall("caption>(.*?)</", page) if text.strip())
    gap = read_table(smoke / "shortcut/summary.parquet").query("metric == 'rwr_gap'")["value"]
    assert f"RWR-Gap goes from {gap.iloc[0]:.2f}" in page


def test_the_planted_scanner_fails_and_every_audit_has_its_findings(smoke):
    findings = read_table(smoke / "findings.parquet")
    (saved,) = json.loads((smoke / "findings.json").read_text())["models"].values()
    assert [own["reason"] for own in saved["findings"]] == findings["reason"].tolist()
    assert (saved["verdict"], findings["cause"].iloc[0]) == ("fail", "scanner")
    assert findings.query("check == 'reliance'")["verdict"].tolist() == ["fail"]
    others = findings.query("role in ['evidence', 'description']")["check"]
    assert set(others) == {
        "redrawn",
        "edit",
        "explanations",
        "planted_marker",
        "oodselect",
        "forecast",
    }
    page = html.unescape(re.sub("</?code>", "`", (smoke / "report.html").read_text()))
    assert all(reason in page for reason in findings["reason"])


def test_only_the_sources_images_are_redrawn(smoke):
    source = read_table(smoke / "samples.parquet").query("split == 'test' and scanner == 'A'")
    drawn = pd.read_csv(smoke / "predictions/review/small/edited/redrawn/scanner/as-1.csv")
    assert drawn["sample_id"].tolist() == source["sample_id"].tolist()


@pytest.mark.long
def test_users_text_stays_text_in_the_shell_and_on_the_page(project, tmp_path):
    labels = ("No", "<results> $(touch x) {y} '$\\z$ <script>")
    dataset = write_dataset(tmp_path / "it's {data}", labels=labels)
    project.use(
        name="own",
        dataset=dataset | {"classes": {label: [label] for label in labels}, "image_size": 32},
        models=[{"name": "m", "width": 2, "seeds": [0, 1], "training": {"epochs": 1}}],
        shortcut={"inject_p": [0]},
    )
    project.snakemake("--directory", tmp_path / "elsewhere")
    results = tmp_path / "elsewhere/results/own"
    assert set(read_table(results / "samples.parquet")["class_name"]) == set(labels)
    page = (results / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "ynthetic" not in page
    assert str(tmp_path) not in page
    assert not list(tmp_path.rglob("x"))


def test_one_call_from_python_gives_the_findings_of_the_pipeline(smoke):
    """All but the reliance on the scanner, for which the pipeline trains a generator."""
    samples = read_table(smoke / "samples.parquet")
    test, study = samples.query("split == 'test'"), load_study(HOME / "config/studies/smoke.yaml")
    result = audit(
        load_classifier(smoke / "models/shortcut/small/seed-0/unmarked.safetensors"),
        np.load(smoke / "images.npy")[test.index, 0],
        test["class_name"],
        test[["scanner", "sex"]],
        test["group_id"],
        classes=["healthy", "disease"],
        requirements={"target": {"scanner": "B"}},
        training_groups=samples.query("split != 'test'")["group_id"],
        markers=study.shortcut.markers,
        edited_images=study.review.images,
        name="small",
    )
    stored = read_table(smoke / "review/small/findings.parquet").query("check != 'reliance'")
    assert {"marker", "perturbation", "target", "leakage", "difference"} <= set(stored["check"])
    others = ["acquisition", "hidden_shortcut"]
    # The pipeline's edit establishes the cause, which one call has to leave open.
    found = result.findings[~result.findings["check"].isin(others)].reset_index(drop=True)
    found = found.assign(reason=found["reason"].str.replace(f" {UNEXPLAINED}", ""))
    stored["reason"] = stored["reason"].str.replace(f" {UNEXPLAINED}", "")
    # A repair's call is added only when the audits are joined.
    advice = found["advice"].str.replace(r"Try a repair: `.*?`\. ?", "", regex=True)
    found = found.assign(advice=advice.mask(advice == ""), repair=stored["repair"].array)
    pd.testing.assert_frame_equal(found, stored.reset_index(drop=True), atol=1e-6)
    hidden = (
        table[table["check"].isin(others)]["reason"].tolist()
        for table in (result.findings, read_table(smoke / "findings.parquet"))
    )
    assert next(hidden) == next(hidden) != []
