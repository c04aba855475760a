"""Chooses the images that get counterfactuals, and checks whether the counterfactuals are valid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.results import Fold
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.errors import listing
from shortcut_audit.core.metrics import Floats, Integers, auc
from shortcut_audit.core.predictions import CLEAN, probabilities_in
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.core.text import value_key
from shortcut_audit.core.wording import where
from shortcut_audit.data.levels import BLANK, OTHERS, levels_of
from shortcut_audit.data.samples import attribute
from shortcut_audit.generators.validity import (
    MAX_LABEL_DRIFT,
    MAX_NULL_EDIT_L1,
    MIN_CLASSIFIER_GAP,
    MIN_CLOSED_SHARE,
    MIN_LABEL_AUC,
    MIN_LABEL_KEPT,
    artefact_checks,
    check_limit,
)

# A level needs this many groups in each of two classes, so that a generator can be shown the same
# class mix at every level.
FEWEST_GROUPS_TO_GENERATE = 15
TOO_FEW_LOOKS = "too few images show how a level looks"
Pair = tuple[str, str]


class EditValidity(NamedTuple):
    # How far the edit moves images towards each class, as a share of the way.
    drifts: dict[str, float]
    verified: bool


def counterfactual_levels(samples: pd.DataFrame, spec: CounterfactualSpec) -> pd.Categorical:
    """Each sample's level, if that level can be generated. A sample without a label has none."""
    values = attribute(samples, spec.attribute)
    whole = levels_of(values, samples["group_id"], spec.categorical)
    levels = pd.Series(whole, samples.index)
    trained = samples["split"] == "train"
    rows = samples[trained] if trained.any() else samples
    groups = rows.groupby([levels[rows.index], "label"])["group_id"].nunique()
    classes = (groups >= FEWEST_GROUPS_TO_GENERATE).groupby(level=0).sum()
    usable = classes.index[classes > 1].drop([BLANK, OTHERS], errors="ignore").tolist()
    kept = levels.where(samples["label"].notna()).astype("str")
    return pd.Categorical(kept.where(kept.isin(usable)), usable if len(usable) > 1 else [])


def omitted_levels(samples: pd.DataFrame, spec: CounterfactualSpec) -> str | None:
    """Says which levels the study asks for and have too few images to be generated."""
    levels = levels_of(attribute(samples, spec.attribute), samples["group_id"], spec.categorical)
    wanted = counterfactual_pairs(levels.categories.drop([BLANK, OTHERS], errors="ignore"), spec)
    usable = counterfactual_levels(samples, spec).categories
    if not (omitted := sorted({level for pair in wanted for level in pair} - {*usable})):
        return None
    return (
        f"No counterfactuals are generated for {spec.attribute} {listing(omitted, 8)}: that takes "
        f"two levels with {FEWEST_GROUPS_TO_GENERATE} groups in each of two classes."
    )


def counterfactual_pairs(levels: Sequence[str], spec: CounterfactualSpec) -> dict[Pair, list[str]]:
    """Each pair of a reference and a level, with the levels whose images are generated at both.

    A shift goes one way. The way back may be impossible: no edit restores what a scanner blurs.
    """
    spelled = {value_key(level): level for level in levels}
    shifted = {
        (spelled[source], spelled[target]): [spelled[source]]
        for shift in spec.shifts
        for source, target in product(map(value_key, shift.source), map(value_key, shift.target))
        if source in spelled and target in spelled
    }
    others = combinations(levels, 2) if spec.every_pair else ()
    return shifted | {pair: [*pair] for pair in others if not {pair, pair[::-1]} & set(shifted)}


def counterfactual_name(index: int) -> str:
    """The name of the files with the counterfactuals at the level that has this index."""
    return f"as-{index}"


def usable_pairs(checks: pd.DataFrame, name: str) -> dict[Pair, EditValidity]:
    """The pairs of levels whose edit no check rejects."""
    pairs = checks[checks["attribute"] == name].groupby(["reference", "level"])
    return {
        pair: EditValidity(
            rows.dropna(subset="class_name").set_index("class_name")["value"].to_dict(),
            (rows["verdict"].dropna() == "pass").all(),
        )
        for pair, rows in pairs
        if rows["doubt"].isna().all()
    }


@dataclass(frozen=True)
class CounterfactualValidator:
    """Checks one attribute's counterfactuals, over all folds."""

    cases: EvaluationSet
    spec: CounterfactualSpec
    levels: list[str]
    folds: Sequence[Fold]

    def checks(self) -> Iterator[Row]:
        for pair, edited in counterfactual_pairs(self.levels, self.spec).items():
            keys = {"attribute": self.spec.attribute, "reference": pair[0], "level": pair[1]}
            yield from (keys | row for row in self._checks(pair, edited))

    def _members(self, levels: Sequence[str]) -> list[pd.DataFrame]:
        """In each fold, the rows at these levels."""
        tables = [fold.tables["rows"].set_index("row") for fold in self.folds]
        return [table[table["level"].isin(levels)] for table in tables]

    def _checks(self, pair: Pair, edited: list[str]) -> Iterator[Row]:
        cases = self.cases
        both, members = (pd.concat(self._members(levels)) for levels in (pair, edited))
        rows, n = cases.positions(members.index), len(members)
        indices = [self.levels.index(level) for level in pair]
        names = [CLEAN, *map(counterfactual_name, indices)]

        real, first, second = (
            (scores[:, indices[1]] > scores[:, indices[0]]).astype(float)
            for scores in map(partial(self._probabilities, "judge"), names, (pair, edited, edited))
        )
        at_second, both_rows = (both["level"] == pair[1]).to_numpy(), cases.positions(both.index)
        gap = self._mean(real[at_second], both_rows[at_second])
        gap = gap - self._mean(real[~at_second], both_rows[~at_second])
        failure_reason = "the attribute classifier cannot read the attribute from the image"
        yield _required("judge_gap", gap, len(both), failure_reason, least=MIN_CLASSIFIER_GAP)
        closed = self._mean(second - first, rows) / np.where(gap > 0, gap, np.nan)
        failure_reason = "the edit does not convince the attribute classifier"
        yield _required("effectiveness", closed, n, failure_reason, least=MIN_CLOSED_SHARE)
        null_edit_l1 = cases.bootstrap.mean(members["null_edit_l1"], rows)
        failure_reason = "a null edit does not give the image back"
        yield _required("null_edit_l1", null_edit_l1, n, failure_reason, most=MAX_NULL_EDIT_L1)
        yield from self._artefact_checks([way for way in (pair, pair[::-1]) if way[0] in edited])

        label_scores = [self._probabilities("label", name, edited) for name in names]
        before, *after = (
            auc(cases.bootstrap, rows, cases.labels[rows], scores) for scores in label_scores
        )
        failure_reason = "the label classifier could not check that the label is kept"
        yield _required("label_auc", before, n, failure_reason, least=MIN_LABEL_AUC)
        kept = (np.minimum(*after) - 0.5) / (before.clip(min=MIN_LABEL_AUC) - 0.5)
        yield _required("label_kept", kept, n, "the edit hides the label", least=MIN_LABEL_KEPT)
        original, change = (
            cases.class_means(scores, rows)
            for scores in (label_scores[0], label_scores[2] - label_scores[1])
        )
        drifts = change.overall / (original.inside - original.outside).clip(min=1e-6)
        for name, class_drift in zip(cases.classes, drifts.T, strict=True):
            yield {"class_name": name} | estimate("class_drift", class_drift, n, "too few cases")
        drift = np.abs(drifts).max(axis=1)
        failure_reason = "the edit moves images towards another class"
        yield _required("label_drift", drift, n, failure_reason, most=MAX_LABEL_DRIFT)

    def _artefact_checks(self, ways: list[Pair]) -> Iterator[Row]:
        """Checks for artefacts. Of two directions, the worse one is reported."""
        looks, directions = pd.concat(fold.tables.get("looks") for fold in self.folds), []
        for start, end in ways:
            generated, real = (where(looks, level=level, drawn=end) for level in (start, end))
            mean = partial(self.cases.bootstrap.mean, rows=self.cases.positions(generated["row"]))
            directions.append(artefact_checks(generated, real, mean))
        for rows in zip(*directions, strict=True):
            row = max(rows, key=lambda candidate: candidate.get("value", np.inf))
            yield row if "value" in row else row | {"doubt": TOO_FEW_LOOKS}

    def _probabilities(self, role: str, name: str, levels: Sequence[str]) -> Floats:
        parts = zip(self.folds, self._members(levels), strict=True)
        return np.concatenate(
            [probabilities_in(fold.predictions[f"{role}/{name}"], rows) for fold, rows in parts]
        )

    def _mean(self, values: Floats, rows: Integers) -> Replicates:
        """The classes present weigh equally, so that the label says nothing about the level."""
        columns = np.broadcast_to(values[:, None], (len(rows), len(self.cases.classes)))
        return self.cases.class_means(columns, rows).overall[:, 0]


def _required(metric: str, values: Replicates, n: int, failure_reason: str, **limit: float) -> Row:
    """An edit that cannot be checked is not used."""
    row = check_limit(estimate(metric, values, n, "too few cases"), failure_reason, **limit)
    return row | {"doubt": failure_reason} if pd.isna(row.get("value")) else row
