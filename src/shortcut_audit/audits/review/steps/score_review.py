"""Reviews one model: its estimates, its findings, and what stays open."""

from pathlib import Path

import numpy as np

from shortcut_audit.audits.repaired import threshold_of
from shortcut_audit.audits.review.config import CounterfactualSpec, Review
from shortcut_audit.audits.review.outputs import ModelOutputs
from shortcut_audit.audits.review.review import review_model
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import Thresholds


def main(
    model: str,
    threshold: Thresholds,
    settings: Review,
    tests: list[str],
    counterfactual_specs: list[CounterfactualSpec],
    targets: list[tuple[str, list[str]]],
    limits: Limits,
    requirements: Requirements,
    seed: int,
    is_compared: bool,
    samples: Path,
    checks: Path,
    predictions: Path,
    summary: Path,
    findings: Path,
    unexamined: Path,
    curves: Path,
    paired: Path,
    leaks: Path | None = None,
    features: Path | None = None,
    edits: Path | None = None,
    members: Path | None = None,
    recipe: Path | None = None,
) -> None:
    """`leaks` lists the samples that leak from the model's training data, if that data is known."""
    table = read_table(samples)
    outputs = ModelOutputs(
        table,
        settings,
        predictions_in(predictions)[CLEAN],
        np.load(features / "embeddings.npy") if features else None,
        dict(predictions_in(edits)) if edits else None,
        tests,
        counterfactual_specs,
        read_table(checks),
        read_table(members) if members else None,
    )
    leaked = table["sample_id"].isin(read_table(leaks)["sample_id"]) if leaks else None
    tasks = outputs.tasks(threshold_of(threshold, recipe), targets, leaked, seed)
    result = review_model(model, tasks, limits, requirements, is_compared)
    write_table(result.summary, summary)
    write_table(result.findings, findings)
    write_table(result.unexamined, unexamined)
    write_table(result.tables["curves"], curves)
    paired.mkdir(parents=True, exist_ok=True)
    if is_compared:
        write_table(result.tables["replicates"], paired / "replicates.parquet")
        decisions = result.tables["decisions"].join(table["sample_id"])
        write_table(decisions, paired / "decisions.parquet")
