"""An interval against a limit that was set beforehand."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

VERDICTS = ("fail", "inconclusive", "pass")
# A value nearer to its limit counts as this near, or no number of cases would settle it.
NEAREST = 0.01


@dataclass(frozen=True)
class Allowed:
    least: float = -math.inf
    most: float = math.inf

    def judged(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With `verdict`, `excess` and `more_cases`, the worst row first."""
        verdicts = self._verdicts(rows["low"], rows["high"])
        # More cases narrow an interval only down to the span of the bias that it allows for.
        value = rows["value"]
        unbiased = value - rows["bias"].fillna(0) if "bias" in rows else value
        at_best = self._verdicts(np.minimum(value, unbiased), np.maximum(value, unbiased))
        nearer = value.where(self._excess(value).abs() <= self._excess(unbiased).abs(), unbiased)
        margin = self._excess(nearer)
        # The end of the interval that has to cross the limit. It moves in as the root of n.
        upwards = (nearer - self.most >= self.least - nearer) == (margin < 0)
        reach = (rows["high"].where(upwards, rows["low"]) - nearer).abs()
        times = (reach / margin.abs().clip(lower=NEAREST)) ** 2
        more = (rows["n"].astype(float) * (times - 1)).clip(lower=1)
        settles = (verdicts == "inconclusive") & (at_best != "inconclusive")
        found = rows.assign(
            verdict=verdicts,
            excess=self._excess(value),
            more_cases=more.where(settles).map(_about, "ignore"),
        )
        found = found.sort_values("excess", ascending=False)
        return found.sort_values("verdict", key=lambda own: own.map(VERDICTS.index), kind="stable")

    def _verdicts(self, low: pd.Series, high: pd.Series) -> np.ndarray:
        within = (low >= self.least) & (high <= self.most)
        beyond = (high < self.least) | (low > self.most)
        return np.select([beyond, within], ["fail", "pass"], "inconclusive")

    def _excess(self, values: pd.Series) -> pd.Series:
        return np.maximum(self.least - values, values - self.most)


def _about(count: float) -> float:
    """Rounded up to two digits."""
    unit = 10 ** max(0, int(math.log10(count)) - 1)
    return unit * math.ceil(count / unit)
