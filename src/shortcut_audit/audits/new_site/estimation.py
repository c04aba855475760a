"""Estimates a model's performance at a new site, and tabulates the result for each class."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from shortcut_audit.audits.new_site.alignment import Rates, baselines, no_change
from shortcut_audit.audits.new_site.changes import Distance
from shortcut_audit.audits.new_site.config import Expectation
from shortcut_audit.audits.new_site.label_free import LabelFreeEstimate
from shortcut_audit.audits.new_site.problem import (
    RATES,
    BinaryProblem,
    DomainShift,
    SurvivalFunctions,
    area,
    logits,
)
from shortcut_audit.audits.new_site.results import (
    ESTIMATE,
    MEASURED,
    REFERENCE,
    WITHOUT_LABELS,
    Results,
)
from shortcut_audit.audits.new_site.worklist import Worklist
from shortcut_audit.core.bootstrap import DRAWS, Replicates
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import operating_points

# With fewer patients in the class or outside it, the reference gives no usable ROC curve.
FEWEST_IN_REFERENCE = 10
# With fewer patients, the target's scores give no usable distribution.
FEWEST_IN_TARGET = 30
# Without labels, the range is meant to hold the truth in this percentage of sites.
RANGE_LEVEL = 90
# This many bins show the shape of the scores in a small plot.
HISTOGRAM_BINS = 30
UNDEFINED = "the scores are tied, or no image is on one side of the threshold or of the class"


@dataclass(frozen=True)
class Estimator:
    expected: Expectation
    requirements: Requirements
    limits: Limits
    seed: int

    def estimate(self, shifts: Iterable[DomainShift], **keys: str) -> Results:
        """Estimates the rates of each class of each task. Every row gets the `keys`."""
        problems = (problem for shift in shifts for problem in self._problems(shift))
        return Results.joined(self._tables(problem, keys) for problem in problems)

    def _problems(self, shift: DomainShift) -> Iterator[BinaryProblem]:
        scored = shift.reference.labels, shift.reference.probabilities
        task = operating_points(shift.task, *scored, self.requirements, self.limits)[0]
        fields: Row = vars(shift) | {"task": task, "seed": self.seed}
        for label in task.positives:
            yield BinaryProblem(**fields, label=label, prevalence=self._prevalence(task, label))

    def _prevalence(self, task: Task, label: int) -> tuple[float, float] | None:
        named = self.expected.named
        if ends := named(task.name or task.classes[label]) or named(""):
            return ends
        if task.is_binary and (other := named(task.classes[0])):
            return 1 - other[1], 1 - other[0]
        share = self.requirements.of("prevalence", task, label)
        return (share, share) if share else None

    def _tables(self, problem: BinaryProblem, keys: Row) -> Results:
        task, label, target, truth = problem.task, problem.label, problem.target, problem.truth
        keys = keys | {"task": task.name, "threshold": task.threshold}
        keys["class_name"] = task.classes[label]
        facts: Row = {"images": len(target.ids), "width": self.expected.width}
        facts["labelled"] = 0 if truth is None else (truth >= 0).sum()
        for rate in RATES:
            facts[f"least_{rate}"] = self.requirements.of(rate, task, label) or self.limits.rate
        if obstacle := _obstacle(problem):
            return Results.of(keys, changes=[facts | {"problem": obstacle}])
        expected = LabelFreeEstimate(SurvivalFunctions(problem))
        worklist, ends = Worklist(expected), problem.prevalence
        facts |= expected.changes.states | {
            "prevalence": "unknown" if not ends else "range" if ends[0] < ends[1] else "number",
            "has_forecast": bool(problem.forecast),
            "has_labels": worklist.is_labelled,
            "is_selective": _is_selective(expected.survival),
            "counted": worklist.counted.sum(),
            "left_out": (target.labels >= 0).sum() - worklist.counted.sum(),
            "fewest": worklist.fewest,
            "needed": worklist.needed(self.expected.width),
        }
        # The list is longer than needed, since the number comes from an expectation.
        listed = worklist.order[: 2 * max(facts["needed"], facts["counted"])]
        columns = {"order": np.arange(len(listed)) + 1, "sample_id": target.ids[listed].to_numpy()}
        columns |= {"score": problem.target_scores[listed], "stratum": worklist.strata[listed]}
        return Results.of(
            keys,
            summary=list(_summary(expected, worklist)),
            changes=[facts],
            worklist=pd.DataFrame(columns),
            histogram=_histogram(problem, expected.prevalence),
        )


def _obstacle(problem: BinaryProblem) -> str | None:
    groups, positive = problem.reference.groups, problem.positive
    sizes = [len(np.unique(groups[side])) for side in (positive, ~positive)]
    if min(sizes) < FEWEST_IN_REFERENCE:
        return (
            f"the reference has {sizes[0]:,} patients with the class and {sizes[1]:,} without, and "
            f"needs {FEWEST_IN_REFERENCE} of each"
        )
    if (size := len(np.unique(problem.target.groups))) < FEWEST_IN_TARGET:
        return f"the new site has images of {size} patients, and needs {FEWEST_IN_TARGET}"
    return None


def _summary(expected: LabelFreeEstimate, worklist: Worklist) -> Iterator[Row]:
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

    scenarios = [
        scenario(expected.rates(share), np.full(DRAWS + 1, share)) | {"auc": expected.auc}
        for share in expected.prevalences
    ]
    size, level = n, RANGE_LEVEL
    if worklist.is_labelled:
        yield from _rows(WITHOUT_LABELS, size, scenarios, level)
        scenarios, size, level = [scenario(*worklist.measured())], worklist.counted.sum(), 95
    for metrics in scenarios:
        if problem.task.is_binary:
            metrics["restoring_threshold"] = expected.restoring_threshold(metrics["prevalence"])
        if survival.forecast:
            metrics["auc_change"] = area(*survival.forecast[1]) - area(*survival.forecast[0])
    yield from _rows(ESTIMATE, size, scenarios, level)
    for method, rates in baselines(survival, expected.prevalence).items():
        yield from _rows(method, n, [rates._asdict()])
    yield from _measured(survival)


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


def _is_selective(survival: SurvivalFunctions) -> bool:
    """Tests whether the images with a label in the dataset score unlike those that have none."""
    truth = survival.problem.truth
    if truth is None or min((truth >= 0).sum(), (truth < 0).sum()) < FEWEST_IN_TARGET:
        return False
    scores = survival.problem.target_scores
    parts = (survival.of_target(scores, side) for side in (truth >= 0, truth < 0))
    return Distance.between(*parts).is_significant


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


def _histogram(problem: BinaryProblem, prevalence: float) -> pd.DataFrame:
    """Bins the target's scores, and those that the reference would have at the same prevalence."""
    reference, target = logits(problem.reference_scores), logits(problem.target_scores)
    edges = np.histogram_bin_edges(np.r_[reference, target], HISTOGRAM_BINS)
    positive = problem.positive
    weights = np.where(positive, prevalence / positive.sum(), (1 - prevalence) / (~positive).sum())
    shares = {
        "expected": np.histogram(reference, edges, weights=weights)[0],
        "observed": np.histogram(target, edges)[0] / len(target),
    }
    return pd.DataFrame({"score": expit((edges[1:] + edges[:-1]) / 2)} | shares)
