"""The checks that a generator's images must pass before their forecast is believed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shortcut_audit.audits.counterfactuals.trust import doubt_about, least_effectiveness
from shortcut_audit.audits.stress.scores import Outputs, Resampling
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.metrics import auc
from shortcut_audit.core.summaries import ESTIMATE_COLUMNS, Row, estimate, missing
from shortcut_audit.data.variables import Variable

KEYS = {
    "shift": "str",
    "generator": "str",
    "attribute": "str",
    "limit": "float64",
    "verdict": "str",
    "doubt": "str",
}
MAX_NULL_EDIT_L1 = 5
MIN_LABEL_AUC, MIN_LABEL_KEPT, MAX_LABEL_DRIFT = 0.6, 0.5, 1 / 3
MIN_UNCHANGED, MIN_JUDGE_ACCURACY, MAX_ERROR_IN_SPREADS = 0.8, 0.75, 0.5
# An image is unusual if fewer than this share of real ones score as high.
UNUSUAL_SHARE, MAX_UNUSUAL, FEWEST_REAL = 0.05, 0.25, 20


def doubts_of(checks: pd.DataFrame) -> dict[str, str]:
    """For each generator whose forecast is unreliable, why."""
    doubted = checks.dropna(subset="doubt").groupby("generator", sort=False)["doubt"]
    return {generator: "; ".join(own) for generator, own in doubted}


def effectiveness(quality: pd.DataFrame) -> Row:
    """From one generator's rows for one shift in the summary of the counterfactuals."""
    own = quality[quality["attribute"] == quality["intervention"]]
    row, doubt = _row(own, "accuracy"), doubt_about(quality)
    limit = least_effectiveness(quality)
    verdict = "pass" if not doubt else "fail" if row["value"] < limit else "inconclusive"
    return row | {"metric": "effectiveness", "limit": limit, "verdict": verdict, "doubt": doubt}


def attribute_drifts(
    quality: pd.DataFrame, judges: pd.DataFrame, variables: Mapping[str, Variable]
) -> Iterator[Row]:
    """Of the other nodes. `judges` has the rows of their judges on real images."""
    others = quality[quality["attribute"] != quality["intervention"]]
    for name, own in others.groupby("attribute", sort=False):
        judge, doubt = judges[judges["attribute"] == name], f"the edit also changes {name}"
        if not variables[name].levels:
            limit = _row(judge, "judge_mae")["value"] + MAX_ERROR_IN_SPREADS * variables[name].std
            row = _held(_row(own, "mae"), doubt, most=limit)
        elif _row(judge, "judge_accuracy")["value"] >= MIN_JUDGE_ACCURACY:
            row = _held(_row(own, "unchanged"), doubt, least=MIN_UNCHANGED)
        else:
            unread = missing("unchanged", _row(own, "unchanged")["n"], "its judge cannot read it")
            row = _held(unread, doubt, least=MIN_UNCHANGED)
        yield row | {"attribute": name}


@dataclass(frozen=True)
class Checker:
    resampling: Resampling
    # The source's test images, of which every generator made its own.
    source: pd.DataFrame

    def composition(self, distances: ArrayLike) -> Row:
        row = self._mean("null_edit_l1", distances)
        return _held(row, "a null edit does not give the image back", most=MAX_NULL_EDIT_L1)

    def artefacts(self, made: pd.Series, real: pd.Series) -> Row:
        row = self._mean("unusual", made > real.quantile(1 - UNUSUAL_SHARE))
        if len(real) < FEWEST_REAL:
            row = missing("unusual", len(made), "the target has too few held-out images")
        return _held(row, "too many counterfactuals show what no real image does", most=MAX_UNUSUAL)

    def label(self, real: Outputs, made: Outputs, knows_target: bool) -> Iterator[Row]:
        """As the label's judge reads the originals and their counterfactuals."""
        real, made = real.labelled, made.labelled
        rows, n = self.resampling.rows(real.samples), len(real.samples)
        before, after = (
            auc(self.resampling.bootstrap, rows, own.labels, own.probabilities)
            for own in (real, made)
        )
        if not before[0] >= MIN_LABEL_AUC:
            row = missing("label_kept", n, "the judge cannot read the label from the originals")
            yield _held(row, "", least=MIN_LABEL_KEPT) | {
                "doubt": "no judge could check that the label is kept"
            }
            return
        kept = estimate("label_kept", (after - 0.5) / (before - 0.5).clip(min=1e-6), n, "")
        yield _held(kept, "the edit hides the label", least=MIN_LABEL_KEPT)
        drift = estimate("label_drift", self._drift(real, made), n, "")
        if not knows_target:
            # A judge that has not met the target is itself swayed by its look.
            drift = missing("label_drift", n, "the target has too few labels")
        yield _held(drift, "the edit moves images towards another class", most=MAX_LABEL_DRIFT)

    def _drift(self, real: Outputs, made: Outputs) -> Replicates:
        """The largest gain of any class, as a share of what being in that class adds."""
        rows, classes = self.resampling.rows(real.samples), real.probabilities.shape[1]

        def by_class(values: ArrayLike) -> Replicates:
            own = [real.labels == label for label in range(classes)]
            return np.stack(
                [self.resampling.bootstrap.mean(np.asarray(values)[m], rows[m]) for m in own],
                axis=1,
            )

        means = by_class(real.probabilities)
        inside = means.diagonal(axis1=1, axis2=2)
        separation = inside - (means.sum(axis=1) - inside) / (classes - 1)
        gain = by_class(made.probabilities - real.probabilities).mean(axis=1)
        return (gain / separation.clip(min=1e-6)).max(axis=1)

    def _mean(self, metric: str, values: ArrayLike) -> Row:
        means = self.resampling.bootstrap.mean(values, self.resampling.rows(self.source))
        return estimate(metric, means, len(self.source), "the source has no test image")


def _row(rows: pd.DataFrame, metric: str) -> Row:
    (row,) = rows.loc[rows["metric"] == metric, list(ESTIMATE_COLUMNS)].to_dict("records")
    return row


def _held(row: Row, doubt: str, least: float = -np.inf, most: float = np.inf) -> Row:
    row = row | {"limit": least if np.isfinite(least) else most}
    if pd.isna(row.get("value")):
        return row | {"verdict": "inconclusive"}
    passed = least <= row["value"] <= most
    return row | ({"verdict": "pass"} if passed else {"verdict": "fail", "doubt": doubt})
