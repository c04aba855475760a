"""A source-trained model on counterfactuals of the target, beside the real target."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.metrics import auc, balanced_accuracy
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import labels_of

KEYS = {"model": "str", "seed": "Int64", "shift": "str", "generator": "str", "test": "str"}
# Neither depends on prevalence, so the domains' label shares need no matching.
METRICS = {"auc": auc, "balanced_accuracy": balanced_accuracy}
NO_CLASS = "a class has no test image in this domain"
NO_LABEL = "this domain has no labelled test image"


@dataclass(frozen=True)
class Scored:
    """Some rows of the samples table under one test, with a model's probabilities."""

    test: str
    generator: str | None
    samples: pd.DataFrame
    probabilities: NDArray[np.float64]


def stress_scores(source: Scored, others: list[Scored], seed: int) -> Iterator[Row]:
    """Each metric, and its change from the source. A group in both domains is drawn as one."""
    groups = pd.concat([scored.samples["group_id"] for scored in (source, *others)])
    groups = groups[~groups.index.duplicated()]
    bootstrap = Bootstrap(groups, seed)

    def replicates(metric: str, scored: Scored) -> Replicates:
        rows = groups.index.get_indexer(scored.samples.index)
        return METRICS[metric](bootstrap, rows, labels_of(scored.samples), scored.probabilities)

    for metric in METRICS:
        baseline = replicates(metric, source)
        yield {"test": source.test, **estimate(metric, baseline, len(source.samples), NO_CLASS)}
        for scored in others:
            keys, n = {"test": scored.test, "generator": scored.generator}, len(scored.samples)
            values = replicates(metric, scored)
            undefined = NO_CLASS if n else NO_LABEL
            yield keys | estimate(metric, values, n, undefined)
            yield keys | estimate(f"{metric}_change", values - baseline, n, undefined)
