"""The losses that a new model is not blamed for: what a shortcut had lent, and what is accepted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shortcut_audit.audits.gate.config import GATED, AcceptedLoss, Gate
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition, Target
from shortcut_audit.audits.subgroups.performance import Performance
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.metrics import (
    MOST_WEIGHT,
    Floats,
    Integers,
    Mask,
    balanced_sizes,
    log_odds,
)
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.text import value_key
from shortcut_audit.core.thresholds import least_rates

# On the logit scale, a level's rate gains at most this many times the log odds ratio of its
# prevalence, or of the other class's errors there. An ideal model gains one to two times that.
LEVERAGE = 2
# With fewer images of a class, a level has no ROC curve of its own.
FEWEST_FOR_A_CURVE = 10
# A metric with its class and its threshold.
Key = tuple[str, str | None, float | None]


def balanced(
    cases: EvaluationSet, names: Sequence[str], most_weight: float | None = None
) -> EvaluationSet:
    """Weights the images so that each class has the same mix of these attributes' levels."""
    strata = _strata(cases, names)
    counts = cases.class_counts(strata)
    sizes, shares = balanced_sizes(counts, most_weight), counts.sum(axis=0) / counts.sum()
    weights = cases.weights * sizes[strata] * shares[cases.labels] / counts[strata, cases.labels]
    return replace(cases, weights=weights / weights.min())


def cells_of(cases: EvaluationSet, name: str) -> dict[str, tuple[Partition, int]]:
    """Maps each group of an attribute that is compared to its partition and its cell there."""
    partitions = [own.partition for own in cases.targets if own.attribute == name]
    partitions += [cases.by_level(name), *cases.by_amount(name)] if name in cases.levels else []
    return {keys["level"]: (own, n) for own in partitions for n, keys in enumerate(own.keys)}


def _members(cases: EvaluationSet, loss: AcceptedLoss) -> Mask:
    """Marks the images of the loss's group. A task may have none."""
    members = np.ones(len(cases), bool)
    for name, level in loss.group.items():
        cells = cells_of(cases, name)
        found = (cells[key] for key in cells if value_key(key) == value_key(level))
        members &= next((partition.codes == cell for partition, cell in found), False)
    return members


@dataclass(frozen=True)
class Allowances:
    """Each image carries its allowance into every group that it is in, where the mean counts.

    So a loss that is allowed at a site is also allowed, in part, among the women and on all images.
    """

    new: Performance
    old: Performance
    even: EvaluationSet | None
    settings: Gate
    accepted: Sequence[AcceptedLoss]
    _lents: dict[Key, tuple[float, Floats]] = field(default_factory=dict)

    def of(self, partition: Partition, estimate: Estimate) -> Row:
        """Returns what was `lent` and what is `accepted`, for one of the old model's estimates."""
        if estimate.metric not in GATED or not (self.even or self.accepted) or not estimate.n:
            return {}
        key, given = _key(estimate), estimate.keys.items()
        cell = next(number for number, keys in enumerate(partition.keys) if keys.items() <= given)
        members = (partition.codes == cell) & self._side(*key[:2])
        allowed = {"accepted": self._accepted(key, members)}
        # A target is judged by what it really loses.
        if self.even and estimate.metric != "auc" and partition.kind != "target":
            if key not in self._lents:
                self._lents[key] = self._lent(self.even, *key)
            overall, by_image = self._lents[key]
            allowed["lent"] = overall if partition.kind == "all" else by_image[members].mean()
        return allowed

    def _accepted(self, key: Key, members: Mask) -> float:
        """Beyond its own group, only as much of an accepted loss counts as has occurred."""
        accepted = np.zeros(members.sum())
        for loss, group, occurred in self._occurrences:
            if loss.covers(key[0], self.old.points[0].name, key[1]):
                inside = group[members]
                size = loss.loss if inside.all() else min(loss.loss, occurred.get(key, 0))
                accepted = np.fmax(accepted, size * inside)
        return float(accepted.mean())

    @cached_property
    def _occurrences(self) -> list[tuple[AcceptedLoss, Mask, dict[Key, float]]]:
        """Each accepted loss whose group this task has, with its images and what they have lost."""
        found = []
        for loss in self.accepted:
            if (group := _members(self.old.cases, loss)).any():
                partition = Target("", "", group).partition
                before, after = (own.of(partition).scores for own in (self.old, self.new))
                pairs = zip(before, after, strict=True)
                lost = {_key(old): np.nan_to_num(old.value - new.value) for old, new in pairs}
                found.append((loss, group, lost))
        return found

    def _lent(
        self, even: EvaluationSet, metric: str, class_name: str | None, threshold: float | None
    ) -> tuple[float, Floats]:
        """How far reliance lifts the old rate above its fair one: overall, and for each image.

        Reliance shows in the level's prevalence, or in errors on the other class that have ended.
        """
        cases, task = self.old.cases, replace(self.old.points[0], threshold=threshold)
        strata, side = _strata(cases, self.settings.balance), self._side(metric, class_name)
        label = task.classes.index(str(class_name))
        favoured, still = (
            (point.decide(own.probabilities) == label) == (metric == "sensitivity")
            for point, own in ((task, self.old), (self.new.points[0], self.new))
        )
        hits, errors, remaining, inside, outside = (
            np.bincount(strata, cases.weights * own)
            for own in (side & favoured, ~side & favoured, ~side & still, side, ~side)
        )
        # A shortcut gives other balanced rates for each mix of levels, and no mix is the right one.
        others = (balanced(cases, self.settings.balance, most) for most in (1, MOST_WEIGHT))
        mixes = [own.image_weights for own in (even, *others)]
        gains = [np.average(1.0 * still - favoured, weights=mix * side) for mix in mixes]
        aims = min([np.average(favoured, weights=m * own) for own in (side, ~side)] for m in mixes)
        leanings = log_odds(self.old.probabilities, label) * (1 if metric == "sensitivity" else -1)
        levels, weights = strata == np.arange(len(hits))[:, None], cases.image_weights
        rates = [_fair_rates(leanings[own], side[own], weights[own], aims) for own in levels]
        fair, usual = np.transpose(rates).clip(1e-3, 1 - 1e-3)
        # A half in each count keeps the odds of an empty class finite.
        odds, sizes = np.log((inside + 0.5) / (outside + 0.5)), np.bincount(strata, even.weights)
        # The other levels count as they do in the aims.
        elsewhere = (sizes @ odds - sizes * odds) / (sizes.sum() - sizes).clip(min=1e-9)
        before, after = ((own + usual) / (outside + 1) for own in (errors, remaining))
        shift = logit(before) - logit(np.fmax(after, usual))
        explained = expit(logit(fair) + LEVERAGE * np.fmax(odds - elsewhere, shift))
        # However badly the old model does elsewhere, that excuses no rate below its minimum.
        minima = least_rates(task, self.settings.requirements, self.settings.limits, label)
        least = minima[metric == "specificity"]
        lent = (np.fmin(hits / inside.clip(min=1), explained) - fair.clip(min=least)).clip(min=0)
        room = max(np.average(favoured, weights=mixes[0] * side) - least, 0)
        return min(max(gains) - gains[0], room), lent[strata]

    def _side(self, metric: str, class_name: str | None) -> Mask:
        """Finds the images that a metric is measured on."""
        cases = self.old.cases
        if metric == "auc" or class_name is None:
            return np.ones(len(cases), bool)
        return (cases.labels == cases.classes.index(class_name)) == (metric == "sensitivity")


def _fair_rates(leanings: Floats, side: Mask, weights: Floats, aims: list[float]) -> list[float]:
    """Moves one level's threshold until it favours the side as often as all levels do.

    It returns the shares of the side and of the rest that are then favoured. A hard level stays
    below the `aims`, which are those of all levels, and no level is held to more than those.
    """
    if min(side.sum(), (~side).sum()) < FEWEST_FOR_A_CURVE:
        return aims
    ranks = np.unique(-leanings, return_inverse=True)[1]
    counts = (np.bincount(ranks, weights * own) for own in (side, ~side))
    curves = [np.r_[0, own.cumsum() / own.sum()] for own in counts]
    rate = min(np.interp(sum(aims), np.sum(curves, axis=0), curves[0]).item(), aims[0])
    return [rate, sum(aims) - rate]


def _key(estimate: Estimate) -> Key:
    return estimate.metric, estimate.keys.get("class_name"), estimate.keys.get("threshold")


def _strata(cases: EvaluationSet, names: Sequence[str]) -> Integers:
    codes = pd.DataFrame({name: cases.levels[name].codes for name in names})
    return codes.groupby(list(codes)).ngroup().to_numpy()
