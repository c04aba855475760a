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


def taken_for_target(
    metric: str, samples: pd.DataFrame, judged: NDArray[np.float64], seed: int
) -> Row:
    return mean_over(metric, samples, decisions(judged) == 1, seed)


def mean_over(metric: str, samples: pd.DataFrame, values: ArrayLike, seed: int) -> Row:
    replicates = Bootstrap(samples["group_id"], seed).mean(values, np.arange(len(samples)))
    return estimate(metric, replicates, len(samples), "this domain has no test image")
