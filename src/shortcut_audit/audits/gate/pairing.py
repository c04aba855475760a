"""Subtracts one model's estimates from another's. Both share their resamples, so this is paired."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.gate.allowances import Allowances, balanced
from shortcut_audit.audits.gate.config import GATED, Gate
from shortcut_audit.audits.gate.results import MATCHING, SHARED_KEYS
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition
from shortcut_audit.audits.subgroups.performance import RATES_ONLY, Performance
from shortcut_audit.audits.subgroups.selection import Selection
from shortcut_audit.core.estimates import Change, Estimate, replicate_row
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import matching_threshold, operating_points
from shortcut_audit.data.cohort import Cohort


@dataclass(frozen=True)
class ModelPair:
    """The new and the old model on one task, each at the thresholds that it will be used at."""

    new: Performance
    old: Performance
    settings: Gate
    # The images on which the models disagree, and whose missing labels could be anything.
    unknown: int

    @classmethod
    def of(
        cls, cohort: Cohort, tasks: tuple[Task, Task], scores: list[Floats], settings: Gate
    ) -> "ModelPair":
        named = settings.among(list(cohort.attributes))
        cases = EvaluationSet.of(cohort, tasks[0], settings.seed, named, settings.targets)
        if selection := Selection.of(cohort, tasks[0], cases, np.hstack(scores)):
            cases = selection.weighted(cases)
        new, old = (own[cases.index] for own in scores)
        # A model that declares no threshold takes the other's. One that was chosen for it here
        # would hide that its scores have moved.
        known = tasks[0] if tasks[1].threshold is None else tasks[1]
        shared = operating_points(known, cases.labels, old, settings.requirements, settings.limits)
        points = shared if tasks[0].threshold is None else [tasks[0]]
        unknown = 0
        if selection:
            rows = selection.images.index[selection.unknown(settings.labelled_by_score)]
            differs = points[0].decide(scores[0][rows]) != shared[0].decide(scores[1][rows])
            unknown = int(differs.sum())
        performances = Performance(cases, points, new), Performance(cases, shared, old)
        return cls(*performances, settings, unknown)

    def differences(self, model: str) -> Iterator[Row]:
        cases, balance = self.new.cases, self.settings.balance
        even = balanced(cases, balance) if balance else None
        accepted = [own for own in self.settings.accept if own.model in (None, model)]
        allowances = Allowances(self.new, self.old, even, self.settings, accepted)
        # Their labels could move a rate of the rarest class this far.
        doubt = self.unknown / (self.unknown + np.unique(cases.labels, return_counts=True)[1].min())
        for partition in cases.partitions():
            new, old = (_estimates(own, partition, even) for own in (self.new, self.old))
            for own, other in zip(new, old, strict=True):
                row = difference(replicate_row(own), replicate_row(other))
                row["is_balanced"] = bool(even) and own.metric in _balanced_metrics(partition)
                row |= {"kind": partition.kind, "doubt": doubt}
                yield row | allowances.of(partition, other)
        if (point := self.old.points[0]).is_binary:
            flagged = point.decide(self.old.probabilities) == 1
            weights = (even or cases).image_weights
            threshold = matching_threshold(self.new.probabilities[:, 1], flagged, weights)
            yield {"metric": MATCHING, "value": threshold, "n": len(cases), "kind": "all"}

    def disagreements(self, model: str, baseline: str) -> pd.DataFrame:
        """Lists the images that only one model gets right, under their rows among the samples."""
        cases, task = self.new.cases, self.new.points[0]
        new, old = (
            own.points[0].decide(own.probabilities) == cases.labels for own in (self.new, self.old)
        )
        columns = {"model": model, "baseline": baseline, "task": task.name}
        table = pd.DataFrame(columns, cases.index).assign(
            class_name=np.take(task.classes, cases.labels), right=np.where(new, model, baseline)
        )
        return table[new != old].astype("str")


def _estimates(
    performance: Performance, partition: Partition, even: EvaluationSet | None
) -> list[Estimate]:
    """With `even` classes, a shortcut earns nothing in an AUC or in the overall rates."""
    estimates = performance.of(partition)
    scores, metrics = estimates.scores, _balanced_metrics(partition)
    if even:
        weighted = replace(performance, cases=even).of(partition).scores
        scores = [b if a.metric in metrics else a for a, b in zip(scores, weighted, strict=True)]
    if partition.kind in ("bin", *RATES_ONLY):
        return [score for score in scores if score.metric in GATED]
    return [*scores, *estimates.gaps]


def _balanced_metrics(partition: Partition) -> Sequence[str]:
    return GATED if partition.kind == "all" else ("auc",)


def difference(new: Row, old: Row) -> Row:
    ours, theirs = (np.asarray(own["replicates"], float) for own in (new, old))
    groups = max(min(new["groups"], old["groups"]), 1)
    reason = next(filter(pd.notna, (new["reason"], old["reason"])), None)
    change = Change(ours - theirs, [groups])
    keys = {key: new.get(key) for key in (*SHARED_KEYS, "threshold")}
    keys |= {"baseline_threshold": old.get("threshold"), "groups": groups}
    keys |= {"model_value": ours[0], "baseline_value": theirs[0]}
    keys["standard_error"] = change.variance**0.5
    return Estimate(new["metric"], min(new["n"], old["n"]), change, reason, keys).to_row()
