"""Estimates a model's performance at a new site, and tabulates the result for each class."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from shortcut_audit.audits.alignment.changes import differ
from shortcut_audit.audits.alignment.config import Expectation
from shortcut_audit.audits.alignment.label_free import LabelFreeEstimate
from shortcut_audit.audits.alignment.problem import (
    RATES,
    BinaryProblem,
    Domain,
    DomainShift,
    SurvivalFunctions,
    logits,
)
from shortcut_audit.audits.alignment.results import Results
from shortcut_audit.audits.alignment.summary import across_prevalences, compared_rows, summary_rows
from shortcut_audit.audits.alignment.worklist import Worklist, merged
from shortcut_audit.core.bootstrap import DRAWS
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import least_rates, operating_points
from shortcut_audit.core.wording import count

# With fewer patients in the class or outside it, the reference gives no usable ROC curve.
FEWEST_IN_REFERENCE = 10
# With fewer patients, the target's scores give no usable distribution.
FEWEST_IN_TARGET = 30
# This many bins show the shape of the scores in a small plot.
HISTOGRAM_BINS = 30


@dataclass(frozen=True)
class Estimator:
    expected: Expectation
    requirements: Requirements
    limits: Limits
    seed: int
    # The number of sites that are judged together.
    sites: int = 1
    draws: int = DRAWS
    # Whether to leave out what only a page shows: the baselines, the histogram, other prevalences.
    is_brief: bool = False

    def estimate(self, shifts: Iterable[DomainShift], **keys: str) -> Results:
        """Estimates the rates of each class of each task at one site. Every row gets the `keys`."""
        parts, worklists = list[Results](), list[Worklist]()
        for problem in self.problems(shifts):
            if obstacle := obstacle_to(problem):
                facts = self._facts(problem) | {"problem": obstacle}
                parts.append(Results.of(keys | problem.keys, changes=[facts]))
            else:
                worklists.append(Worklist(LabelFreeEstimate(SurvivalFunctions(problem))))
        if not worklists:
            return Results.joined(parts)
        labels = np.array([own.estimate.problem.target.labels for own in worklists])
        listed = merged(worklists, labels.max(axis=0) >= 0, self.expected.width)
        needed, done = int((listed["turn"] <= 1).sum()), np.any([w.counted for w in worklists], 0)
        # The list is longer than needed, since the number comes from an expectation.
        listed = listed.assign(order=np.arange(len(listed)) + 1).head(2 * max(needed, done.sum()))
        parts += (
            self._tables(own, listed[listed["source"] == number], needed, keys)
            for number, own in enumerate(worklists)
        )
        results = Results.joined(parts)
        return replace(results, worklist=results.worklist.sort_values("order", ignore_index=True))

    def problems(self, shifts: Iterable[DomainShift]) -> Iterator[BinaryProblem]:
        shifts = list(shifts)
        total = self.sites * sum(len(shift.task.positives) for shift in shifts)
        for shift in shifts:
            task = self.decided(shift.task, shift.reference)
            fields: Row = vars(shift) | {"task": task, "seed": self.seed, "draws": self.draws}
            for label in task.positives:
                prevalence = self._prevalence(task, label)
                yield BinaryProblem(**fields, label=label, prevalence=prevalence, comparisons=total)

    def decided(self, task: Task, reference: Domain) -> Task:
        """Returns the task with the threshold at which the reference is judged."""
        scored = reference.labels, reference.probabilities
        return operating_points(task, *scored, self.requirements, self.limits)[0]

    def _prevalence(self, task: Task, label: int) -> tuple[float, float] | None:
        named = self.expected.named
        if ends := named(task.name or task.classes[label]) or named(""):
            return ends
        if task.is_binary and (other := named(task.classes[0])):
            return 1 - other[1], 1 - other[0]
        share = self.requirements.of("prevalence", task, label)
        return (share, share) if share else None

    def _facts(self, problem: BinaryProblem) -> Row:
        facts: Row = {"images": len(problem.target.ids), "width": self.expected.width}
        facts["labelled"] = 0 if problem.truth is None else (problem.truth >= 0).sum()
        minima = least_rates(problem.task, self.requirements, self.limits, problem.label)
        return facts | {f"least_{rate}": least for rate, least in zip(RATES, minima, strict=True)}

    def _tables(self, worklist: Worklist, listed: pd.DataFrame, needed: int, keys: Row) -> Results:
        """The `listed` images are those that this class has put on the site's list."""
        expected, rows = worklist.estimate, listed.index
        problem, ends = expected.problem, expected.problem.prevalence
        facts = self._facts(problem) | expected.changes.states
        facts |= {
            "prevalence": "unknown" if not ends else "range" if ends[0] < ends[1] else "number",
            "has_forecast": bool(problem.forecast),
            "has_labels": worklist.is_labelled,
            "is_selective": _is_selective(expected.survival),
            "counted": worklist.counted.sum(),
            "left_out": worklist.left_out,
            "fewest": worklist.fewest,
            "needed": needed,
        }
        columns = {"sample_id": problem.target.ids[rows].to_numpy()}
        columns |= {"score": problem.target_scores[rows], "stratum": worklist.strata[rows]}
        tables: Row = {"summary": [*summary_rows(worklist)], "worklist": listed.assign(**columns)}
        if not self.is_brief:
            tables["summary"] += compared_rows(expected)
            tables["histogram"] = _histogram(problem, expected.prevalence)
            tables["prevalences"] = list(across_prevalences(expected))
        return Results.of(keys | problem.keys, changes=[facts], **tables)


def obstacle_to(problem: BinaryProblem) -> str | None:
    groups, positive = problem.reference.groups, problem.positive
    sizes = [len(pd.unique(groups[side])) for side in (positive, ~positive)]
    if min(sizes) < FEWEST_IN_REFERENCE:
        return (
            f"the reference has {sizes[0]:,} patients with the class and {sizes[1]:,} without, and "
            f"needs {FEWEST_IN_REFERENCE} of each"
        )
    if (size := len(pd.unique(problem.target.groups))) < FEWEST_IN_TARGET:
        return f"the site has images of {count(size, 'patient')}, and needs {FEWEST_IN_TARGET}"
    return None


def _is_selective(survival: SurvivalFunctions) -> bool:
    """Tests whether the images with a label in the dataset score unlike those that have none."""
    truth = survival.problem.truth
    if truth is None or min((truth >= 0).sum(), (truth < 0).sum()) < FEWEST_IN_TARGET:
        return False
    scores = survival.problem.target_scores
    labelled, others = (survival.of_target(scores, side) for side in (truth >= 0, truth < 0))
    return differ(labelled, others, survival.problem.comparisons)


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
