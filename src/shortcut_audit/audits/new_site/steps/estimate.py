"""Estimates one model's performance at one new site."""

from collections.abc import Mapping
from pathlib import Path

from shortcut_audit.audits.new_site.config import Expectation, Site
from shortcut_audit.audits.new_site.domains import Scores, moves, scored_rows
from shortcut_audit.audits.new_site.estimation import estimates
from shortcut_audit.audits.new_site.results import Results
from shortcut_audit.audits.new_site.steps.labels import read_labels
from shortcut_audit.audits.repaired import threshold_of
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.predictions import read_predictions, stressed_name
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.core.wording import where
from shortcut_audit.data.samples import Thresholds, tasks_of
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT


def main(
    site: Site,
    model: str,
    expected: Expectation,
    labels: Path | None,
    class_of: Mapping[str, str],
    threshold: Thresholds,
    limits: Limits,
    requirements: Requirements,
    seed: int,
    samples: Path,
    predictions: Path,
    tables: Path,
    recipe: Path | None = None,
    stress_summary: Path | None = None,
    stress_thresholds: Path | None = None,
    stress_predictions: Path | None = None,
) -> None:
    table, threshold, forecast = read_table(samples), threshold_of(threshold, recipe), []
    if stress_summary and stress_thresholds and stress_predictions:
        rows = where(read_table(stress_summary), model=model, test=COUNTERFACTUAL)
        for name in rows["generator"][rows["unreliable"].isna()].head(1):
            stressed = predictions_in(stress_predictions)
            forecast = [stressed[stressed_name(test, name)] for test in (NULL_EDIT, COUNTERFACTUAL)]
        frozen = where(read_table(stress_thresholds), model=model)
        frozen = where(frozen, seed=frozen["seed"].iloc[0])["threshold"].dropna()
        # The report then speaks of one operating point for this shift.
        if threshold is None and len(frozen) == 2:
            threshold = float(frozen.iloc[1])
    scores, keys = (
        Scores(read_predictions(predictions), forecast),
        {"model": model, "shift": site.key},
    )
    if scores.real.empty and len(scored_rows(table, site)):
        problem = "the table of predictions has no scores for the images without a label"
        results = Results.of(keys, changes=[{"problem": problem, "images": 0, "labelled": 0}])
    else:
        returned = read_labels(labels, table, class_of)
        moved = moves(table, site, scores, returned, tasks_of(table, threshold))
        results = estimates(moved, expected, requirements, limits, seed, **keys)
    for name, frame in vars(results).items():
        write_table(frame, tables / f"{name}.parquet")
