"""One model's accuracy on given subsets of a pool."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.objective import Members
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import Floats, decisions
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import labels_of

KEYS = {"shift": "str", "model": "str", "seed": "Int64", "subset": "str"}


def subset_scores(
    pool: pd.DataFrame, probabilities: Floats, subsets: Mapping[str, Members], seed: int
) -> Iterator[Row]:
    correct = decisions(probabilities) == labels_of(pool)
    bootstrap = Bootstrap(pool["group_id"], seed)
    overall = bootstrap.mean(correct, np.arange(len(pool)))
    for name, members in subsets.items():
        accuracy = bootstrap.mean(correct[members], np.flatnonzero(members))
        for metric, replicates in {
            "accuracy": accuracy,
            "accuracy_change": accuracy - overall,
        }.items():
            yield {"subset": name} | estimate(metric, replicates, int(members.sum()), "it is empty")
