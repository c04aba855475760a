"""Which images are redrawn with another value of an attribute, and whether that worked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.config import Redrawing
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.folders import Arrays, Frames
from shortcut_audit.core.metrics import Floats, Integers, auc
from shortcut_audit.core.predictions import CLEAN, probabilities_in
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.core.text import value_key
from shortcut_audit.core.wording import where
from shortcut_audit.data.levels import BLANK, OTHERS, levels_of
from shortcut_audit.data.samples import attribute
from shortcut_audit.generators.validity.limits import (
    MAX_LABEL_DRIFT,
    MAX_NULL_EDIT_L1,
    MIN_CLOSED_SHARE,
    MIN_JUDGE_GAP,
    MIN_LABEL_AUC,
    MIN_LABEL_KEPT,
    held,
)
from shortcut_audit.generators.validity.looks import look_checks

KEYS = {
    **dict.fromkeys(["attribute", "reference", "level", "class_name"], "str"),
    "limit": "float64",
    "verdict": "str",
    "doubt": "str",
}
# In each of two classes, so that a generator can be shown the same class mix at every level.
FEWEST_GROUPS = 15
Pair = tuple[str, str]


class Trust(NamedTuple):
    # How far the edit moves images towards each class, as a share of the way.
    drifts: dict[str, float]
    verified: bool


def drawn_levels(samples: pd.DataFrame, redrawing: Redrawing) -> pd.Categorical:
    """Each sample's level, where that can be drawn. A sample without a label has none."""
    values = attribute(samples, redrawing.attribute)
    whole = levels_of(values, samples["group_id"], redrawing.categorical)
    levels = pd.Series(whole, samples.index)
    trained = samples["split"] == "train"
    rows = samples[trained] if trained.any() else samples
    groups = rows.groupby([levels[rows.index], "label"])["group_id"].nunique()
    classes = (
        (groups >= FEWEST_GROUPS).groupby(level=0).sum().drop([BLANK, OTHERS], errors="ignore")
    )
    usable = classes.index[classes > 1].tolist()
    kept = levels.where(samples["label"].notna()).astype("str")
    return pd.Categorical(kept.where(kept.isin(usable)), usable if len(usable) > 1 else [])


def drawn_pairs(levels: Sequence[str], redrawing: Redrawing) -> dict[Pair, list[str]]:
    """Each pair of a reference and a level, with the levels whose images are drawn at both.

    A shift goes one way. The way back may be impossible: no edit restores what a scanner blurs.
    """
    spelled = {value_key(level): level for level in levels}
    shifted = {
        (spelled[source], spelled[target]): [spelled[source]]
        for shift in redrawing.shifts
        for source, target in product(map(value_key, shift.source), map(value_key, shift.target))
        if source in spelled and target in spelled
    }
    others = combinations(levels, 2) if redrawing.every_pair else ()
    return shifted | {pair: [*pair] for pair in others if not {pair, pair[::-1]} & set(shifted)}


def drawn_name(place: int) -> str:
    """That of the files with the images drawn at the level in this place."""
    return f"as-{place}"


def usable_pairs(checks: pd.DataFrame, name: str) -> dict[Pair, Trust]:
    """The pairs of levels whose edit no check rejects."""
    pairs = checks[checks["attribute"] == name].groupby(["reference", "level"])
    return {
        pair: Trust(
            own.dropna(subset="class_name").set_index("class_name")["value"].to_dict(),
            (own["verdict"].dropna() == "pass").all(),
        )
        for pair, own in pairs
        if own["doubt"].isna().all()
    }


@dataclass(frozen=True)
class Fold:
    """One fold's counterfactuals of one attribute."""

    # `rows` lists its test images. Where any were drawn, `looks` has their artefact scores.
    tables: Frames
    images: Arrays
    # Of the attribute classifier under `judge/`, and of the label classifier under `label/`.
    predictions: Frames


@dataclass(frozen=True)
class Redrawn:
    """One attribute's counterfactuals, over all folds."""

    cases: EvaluationSet
    redrawing: Redrawing
    levels: list[str]
    folds: Sequence[Fold]

    def checks(self) -> Iterator[Row]:
        for pair, edited in drawn_pairs(self.levels, self.redrawing).items():
            keys = {"attribute": self.redrawing.attribute, "reference": pair[0], "level": pair[1]}
            yield from (keys | row for row in self._checks(pair, edited))

    def _members(self, levels: Sequence[str]) -> list[pd.DataFrame]:
        """In each fold, the rows at these levels."""
        tables = [fold.tables["rows"].set_index("row") for fold in self.folds]
        return [own[own["level"].isin(levels)] for own in tables]

    def _checks(self, pair: Pair, edited: list[str]) -> Iterator[Row]:
        both, members, cases = (
            *(pd.concat(self._members(own)) for own in (pair, edited)),
            self.cases,
        )
        rows, n = cases.positions(members.index), len(members)
        places = [self.levels.index(level) for level in pair]
        names = [CLEAN, *map(drawn_name, places)]

        real, first, second = (
            (own[:, places[1]] > own[:, places[0]]).astype(float)
            for own in map(partial(self._read, "judge"), names, (pair, edited, edited))
        )
        at_second, judged = (both["level"] == pair[1]).to_numpy(), cases.positions(both.index)
        gap = self._mean(real[at_second], judged[at_second])
        gap = gap - self._mean(real[~at_second], judged[~at_second])
        yield _required(
            "judge_gap", gap, len(both), "no judge can read it from the image", least=MIN_JUDGE_GAP
        )
        closed = self._mean(second - first, rows) / np.where(gap > 0, gap, np.nan)
        doubt = "the judge is not convinced by the edit"
        yield _required("effectiveness", closed, n, doubt, least=MIN_CLOSED_SHARE)
        moved = cases.bootstrap.mean(members["null_edit_l1"], rows)
        doubt = "a null edit does not give the image back"
        yield _required("null_edit_l1", moved, n, doubt, most=MAX_NULL_EDIT_L1)
        yield from self._looks([own for own in (pair, pair[::-1]) if own[0] in edited])

        read = [self._read("label", name, edited) for name in names]
        before, *after = (auc(cases.bootstrap, rows, cases.labels[rows], own) for own in read)
        doubt = "no judge could check that the label is kept"
        yield _required("label_auc", before, n, doubt, least=MIN_LABEL_AUC)
        kept = (np.minimum(*after) - 0.5) / (before.clip(min=MIN_LABEL_AUC) - 0.5)
        yield _required("label_kept", kept, n, "the edit hides the label", least=MIN_LABEL_KEPT)
        original, change = (cases.class_means(own, rows) for own in (read[0], read[2] - read[1]))
        drifts = change.overall / (original.inside - original.outside).clip(min=1e-6)
        for name, own in zip(cases.classes, drifts.T, strict=True):
            yield {"class_name": name} | estimate("class_drift", own, n, "too few cases")
        drift = np.abs(drifts).max(axis=1)
        doubt = "the edit moves images towards another class"
        yield _required("label_drift", drift, n, doubt, most=MAX_LABEL_DRIFT)

    def _looks(self, ways: list[Pair]) -> Iterator[Row]:
        """Of two directions, the worse."""
        looks, directions = pd.concat(fold.tables.get("looks") for fold in self.folds), []
        for start, end in ways:
            made, real = (where(looks, level=level, drawn=end) for level in (start, end))
            mean = partial(self.cases.bootstrap.mean, rows=self.cases.positions(made["row"]))
            directions.append(look_checks(made, real, mean))
        for rows in zip(*directions, strict=True):
            row = max(rows, key=lambda one: one.get("value", np.inf))
            yield (
                row if "value" in row else row | {"doubt": "too few images show how a level looks"}
            )

    def _read(self, judge: str, name: str, levels: Sequence[str]) -> Floats:
        parts = zip(self.folds, self._members(levels), strict=True)
        return np.concatenate(
            [probabilities_in(fold.predictions[f"{judge}/{name}"], rows) for fold, rows in parts]
        )

    def _mean(self, values: Floats, rows: Integers) -> Replicates:
        """The classes that are there count alike, so that the label says nothing of the level."""
        columns = np.broadcast_to(values[:, None], (len(rows), len(self.cases.classes)))
        return self.cases.class_means(columns, rows).overall[:, 0]


def _required(metric: str, values: Replicates, n: int, doubt: str, **limit: float) -> Row:
    """An edit that cannot be checked is not used."""
    row = held(estimate(metric, values, n, "too few cases"), doubt, **limit)
    return row | {"doubt": doubt} if pd.isna(row.get("value")) else row
