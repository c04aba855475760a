"""Scores the models of one shift under every test."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_audit.audits.stress.forecasts import (
    flipped_images,
    prevalence_results,
    stress_results,
    summary_of,
)
from shortcut_audit.audits.stress.outputs import Predictions
from shortcut_audit.audits.stress.scores import Resampling, Scorer
from shortcut_audit.audits.stress.trust import failure_reasons_by_model
from shortcut_audit.core.predictions import SOURCE_TEST, VALIDATION
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.samples import class_names


def main(
    shift: Shift,
    runs: list[dict[str, Any]],
    generators: list[str],
    perturbations: list[str],
    fpr: float,
    declared: dict[str, float],
    drop: float,
    seed: int,
    samples: Path,
    checks: Path,
    realism: Path,
    predictions: Sequence[Path],
    summary: Path,
    prevalence: Path,
    thresholds: Path,
    flips: Path,
    changes: Path,
) -> None:
    table, failure_reasons = (
        read_table(samples),
        failure_reasons_by_model(read_table(checks), read_table(realism)),
    )
    resampling, parts = Resampling.of(table, seed), []
    for keys, folder in zip(runs, predictions, strict=True):
        read = Predictions(predictions_in(folder), table, shift)
        scorer = Scorer.of(resampling, read(SOURCE_TEST), read(VALIDATION), fpr)
        scorer = scorer.at(declared[keys["model"]]) if keys["model"] in declared else scorer
        tables = (
            pd.DataFrame(stress_results(scorer, read, perturbations, generators)),
            pd.DataFrame(prevalence_results(scorer, read, generators, drop)),
            pd.DataFrame({"class_name": class_names(table), "threshold": scorer.thresholds}),
            pd.concat(flipped_images(scorer, read, generator) for generator in generators),
        )
        parts.append([part.assign(**keys, shift=shift.key) for part in tables])
    results, thinned, frozen, flipped = map(pd.concat, zip(*parts, strict=True))
    write_table(summary_of(results, failure_reasons, seed), summary)
    write_table(summary_of(thinned, failure_reasons, seed), prevalence)
    write_table(frozen, thresholds)
    write_table(flipped, flips)
    write_table(results[results["metric"].str.endswith("_change")], changes)
