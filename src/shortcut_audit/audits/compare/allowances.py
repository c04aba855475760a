"""The losses that a new model is not blamed for: what a shortcut had lent, and what is accepted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.compare.config import GATED, AcceptedLoss
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition
from shortcut_audit.audits.subgroups.performance import Performance
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.text import value_key

# A level counts for less than its size where an image of a rare class would else stand for more
# than this many. A site with three positives would decide the sensitivity.
MOST_WEIGHT = 10
# An absent class counts as this many images, so that its level keeps a little weight.
TRACE = 0.1


def balanced(cases: EvaluationSet, names: Sequence[str]) -> EvaluationSet:
    """Weights the images so that each class has the same mix of these attributes' levels."""
    strata = _strata(cases, names)
    counts = np.zeros((strata.max() + 1, len(cases.classes)))
    np.add.at(counts, (strata, cases.labels), cases.weights)
    shares = counts.sum(axis=0) / counts.sum()
    rarest = (counts.clip(min=TRACE)[:, shares > 0] / shares[shares > 0]).min(axis=1)
    sizes = np.minimum(counts.sum(axis=1), MOST_WEIGHT * rarest)
    weights = cases.weights * sizes[strata] * shares[cases.labels] / counts[strata, cases.labels]
    return replace(cases, weights=weights / weights.min())


def members_of(cases: EvaluationSet, loss: AcceptedLoss) -> Mask:
    members = np.ones(len(cases), bool)
    for name, level in loss.group.items():
        partitions = [own.partition for own in cases.targets if own.attribute == name]
        partitions += [cases.by_level(name), *cases.by_amount(name)] if name in cases.levels else []
        places = {keys["level"]: (own, n) for own in partitions for n, keys in enumerate(own.keys)}
        if not (
            found := [own for key, own in places.items() if value_key(key) == value_key(level)]
        ):
            known = listing(places if places else cases.levels)
            raise AuditError(
                f"`accept` names {name} {level!r}, which is no group that is compared."
                f"{suggestion(level, places)} Name one of {known}."
            )
        members &= found[0][0].codes == found[0][1]
    return members


@dataclass(frozen=True)
class Allowances:
    """Each image carries its allowance into every group that it is in, where the mean counts.

    So a loss that is allowed at a site is also allowed, in part, among the women and on all images.
    """

    old: Performance
    even: EvaluationSet | None
    balance: Sequence[str]
    accepted: Sequence[AcceptedLoss]
    _by_image: dict[tuple[object, ...], dict[str, Floats]] = field(default_factory=dict)

    def of(self, partition: Partition, estimate: Estimate) -> Row:
        """Returns what was `lent` and what is `accepted`, for one of the old model's estimates."""
        if estimate.metric not in GATED or not (self.even or self.accepted) or not estimate.n:
            return {}
        key = estimate.metric, estimate.keys.get("class_name"), estimate.keys.get("threshold")
        if key not in self._by_image:
            self._by_image[key] = dict(self._allowances(*key))
        cell = next(
            n for n, keys in enumerate(partition.keys) if keys.items() <= estimate.keys.items()
        )
        members = partition.codes == cell
        means = {name: np.nanmean(own[members]) for name, own in self._by_image[key].items()}
        return means | {"lent": 0} if partition.kind == "all" else means

    def _allowances(
        self, metric: str, class_name: str | None, threshold: float | None
    ) -> Iterator[tuple[str, Floats]]:
        """An image's allowance is NaN where it has no part in the metric."""
        cases, task = self.old.cases, replace(self.old.points[0], threshold=threshold)
        side = np.ones(len(cases), bool)
        if metric != "auc" and class_name:
            label = task.classes.index(class_name)
            side = (cases.labels == label) == (metric == "sensitivity")
            flagged = task.decide(self.old.probabilities) == label
            yield "lent", self._lent(flagged == (metric == "sensitivity"), side)
        accepted = np.zeros(len(cases))
        for loss, members in zip(self.accepted, self._members, strict=True):
            if loss.covers(metric, task.name, class_name):
                accepted = np.maximum(accepted, loss.loss * members)
        yield "accepted", np.where(side, accepted, np.nan)

    def _lent(self, correct: Mask, side: Mask) -> Floats:
        """How far the old model's rate at each image's level lies above its balanced rate."""
        if not self.even:
            return np.zeros(len(side))
        cases, strata = self.old.cases, _strata(self.even, self.balance)
        weights = cases.image_weights * side
        rates = np.bincount(strata, weights * correct) / np.bincount(strata, weights).clip(min=1)
        overall = np.average(correct, weights=self.even.image_weights * side)
        return np.where(side, (rates - overall).clip(min=0)[strata], np.nan)

    @cached_property
    def _members(self) -> list[Mask]:
        return [members_of(self.old.cases, loss) for loss in self.accepted]


def _strata(cases: EvaluationSet, names: Sequence[str]) -> Integers:
    codes = pd.DataFrame({name: cases.levels[name].codes for name in names})
    return codes.groupby(list(codes)).ngroup().to_numpy()
