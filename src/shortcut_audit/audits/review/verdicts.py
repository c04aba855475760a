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
        within = (rows["low"] >= self.least) & (rows["high"] <= self.most)
        beyond = (rows["high"] < self.least) | (rows["low"] > self.most)
        excess = np.maximum(self.least - rows["value"], rows["value"] - self.most)
        # The end of the interval that has to cross the limit. It moves in as the root of n.
        upwards = (rows["value"] - self.most >= self.least - rows["value"]) == (excess < 0)
        reach = (rows["high"].where(upwards, rows["low"]) - rows["value"]).abs()
        times = (reach / excess.abs().clip(lower=NEAREST)) ** 2
        more = (rows["n"].astype(float) * (times - 1)).clip(lower=1)
        found = rows.assign(
            verdict=np.select([beyond, within], ["fail", "pass"], "inconclusive"),
            excess=excess,
            more_cases=more.where(~within & ~beyond).map(_about, "ignore"),
        )
        found = found.sort_values("excess", ascending=False)
        return found.sort_values("verdict", key=lambda own: own.map(VERDICTS.index), kind="stable")


def _about(count: float) -> float:
    """Rounded up to two digits."""
    unit = 10 ** max(0, int(math.log10(count)) - 1)
    return unit * math.ceil(count / unit)
