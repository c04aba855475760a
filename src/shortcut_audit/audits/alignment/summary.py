"""Tabulates the rates of one class, with their ranges."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, logit, ndtri

from shortcut_audit.audits.alignment.curves import Rates, baselines, no_change
from shortcut_audit.audits.alignment.label_free import LabelFreeEstimate
from shortcut_audit.audits.alignment.problem import SurvivalFunctions, area
from shortcut_audit.audits.alignment.results import ESTIMATE, MEASURED, REFERENCE, WITHOUT_LABELS
from shortcut_audit.audits.alignment.worklist import Worklist
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.summaries import Row, estimate

# Without labels, the range is meant to hold the truth in this percentage of sites.
RANGE_LEVEL = 90
# The estimate is also shown with the odds of its prevalence multiplied by each of these.
ODDS_FACTORS = 0.25, 0.5, 1, 2, 4
UNDEFINED = "the scores are tied, or no image is on one side of the threshold or of the class"


def summary_rows(worklist: Worklist) -> Iterator[Row]:
    expected = worklist.estimate
    survival, problem, n = expected.survival, expected.problem, len(expected.problem.target.ids)
    before = no_change(survival, survival.reference_prevalence)
    others = {"auc": area(*survival.reference), "prevalence": survival.reference_prevalence}
    others["flagged"] = survival.mixture(survival.reference_prevalence)[:, survival.cut]
    yield from _rows(REFERENCE, len(problem.reference.ids), [before._asdict() | others])

    def scenario(rates: Rates, prevalence: Replicates) -> dict[str, Replicates]:
        return rates._asdict() | {
            "flagged": survival.flagged,
            "prevalence": prevalence,
            "sensitivity_change": rates.sensitivity - before.sensitivity,
            "specificity_change": rates.specificity - before.specificity,
        }

    def assuming(share: float) -> dict[str, Replicates]:
        rates = scenario(expected.rates(share), np.full(problem.draws + 1, share))
        return rates | {"auc": expected.auc}

    scenarios = [assuming(share) for share in dict.fromkeys(expected.prevalences)]
    size, level, doubted = n, RANGE_LEVEL, list(map(assuming, expected.doubted))
    if worklist.is_labelled:
        yield from _rows(WITHOUT_LABELS, size, scenarios, level)
        scenarios, doubted = [scenario(*worklist.measured())], []
        size, level = worklist.counted.sum(), 95
    for metrics in [*scenarios, *doubted]:
        if problem.task.is_binary:
            metrics["restoring_threshold"] = expected.restoring_threshold(metrics["prevalence"])
        if survival.forecast:
            metrics["auc_change"] = area(*survival.forecast[1]) - area(*survival.forecast[0])
    for row in _rows(ESTIMATE, size, scenarios, level):
        tops = [
            _corrected_high(own[row["metric"]], level, problem.comparisons)
            for own in [*scenarios, *doubted]
        ]
        yield row | {"corrected_high": max(tops[: len(scenarios)]), "doubted_high": max(tops)}


def compared_rows(expected: LabelFreeEstimate) -> Iterator[Row]:
    """Yields what the baselines say, and what the dataset's own labels show."""
    for method, rates in baselines(expected.survival, expected.prevalence).items():
        yield from _rows(method, len(expected.problem.target.ids), [rates._asdict()])
    yield from _measured(expected.survival)


def across_prevalences(expected: LabelFreeEstimate) -> Iterator[Row]:
    """Yields what the estimate would be at other prevalences, so that a wrong guess is seen."""
    size = len(expected.problem.target.ids)
    for share in expit(logit(expected.prevalence) + np.log(ODDS_FACTORS)):
        for metric, rate in expected.rates(share)._asdict().items():
            yield estimate(metric, rate, size, UNDEFINED, RANGE_LEVEL) | {"prevalence": share}


def _corrected_high(replicates: Replicates, level: int, comparisons: int) -> float:
    """Bonferroni's percentile may lie beyond the resamples, so the usual one is stretched."""
    row, tail = estimate("", replicates, 0, "", level), (100 - level) / 200
    stretch = ndtri(tail / comparisons) / ndtri(tail)
    return row["value"] + stretch * max(row["high"] - row["value"], 0) if "high" in row else np.nan


def _measured(survival: SurvivalFunctions) -> Iterator[Row]:
    """Yields what the dataset's own labels show, to set beside the estimate."""
    if (truth := survival.problem.truth) is None:
        return
    positive = truth == survival.problem.label
    sides = positive, (truth >= 0) & ~positive
    if all(side.any() for side in sides):
        hits, alarms = (survival.of_target(survival.problem.target_scores, side) for side in sides)
        rates = {"sensitivity": hits[:, survival.cut], "specificity": 1 - alarms[:, survival.cut]}
        yield from _rows(MEASURED, (truth >= 0).sum(), [rates | {"auc": area(hits, alarms)}])


def _rows(
    method: str, n: int, scenarios: Sequence[dict[str, Replicates]], level: int = 95
) -> Iterator[Row]:
    """The value is the first scenario's, and the range spans the intervals of all."""
    for metric in scenarios[0]:
        rows = [estimate(metric, own[metric], n, UNDEFINED, level) for own in scenarios]
        if "low" in (row := rows[0]):
            ends = [own[end] for own in rows for end in ("low", "high", "value") if end in own]
            row |= {"low": min(ends), "high": max(ends)}
        yield row | {"method": method}
