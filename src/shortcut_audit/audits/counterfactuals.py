"""Do counterfactuals look like the target to a judge that was trained on real images alone?"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.summaries import Row, estimate

KEYS = {
    "shift": "str",
    "generator": "str",
    "intervention": "str",
    "attribute": "str",
    "cycles": "Int64",
}
# A judge must say "target" this much more often for the real target than for null edits,
MIN_JUDGE_GAP = 0.4
# and counterfactuals must come this share of the way from one to the other.
MIN_CLOSED_SHARE = 0.75


def taken_for_target(
    metric: str, samples: pd.DataFrame, judged: NDArray[np.float64], seed: int
) -> Row:
    return mean_over(metric, samples, decisions(judged) == 1, seed)


def mean_over(metric: str, samples: pd.DataFrame, values: ArrayLike, seed: int) -> Row:
    replicates = Bootstrap(samples["group_id"], seed).mean(values, np.arange(len(samples)))
    return estimate(metric, replicates, len(samples), "this domain has no test image")


def doubt_about(summary: pd.DataFrame) -> str | None:
    """Why one generator's images for one shift cannot stand in for the target, if they cannot."""
    share = summary.set_index("metric")["value"]
    gap = share["accuracy_real"] - share["accuracy_null_edit"]
    if not gap >= MIN_JUDGE_GAP:
        return "the judge cannot tell the domains apart well enough to check them"
    if share["accuracy"] - share["accuracy_null_edit"] < MIN_CLOSED_SHARE * gap:
        return "the judge still takes too many of them for the source"
    return None
