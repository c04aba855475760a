"""How closely each attribute is tied to the label: the room that the data leaves for a shortcut."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import cramers_v
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.data.levels import levels_of
from shortcut_audit.data.samples import class_names, labels_of
from shortcut_audit.data.splits import attribute_names

KEYS = {"attribute": "str", "level": "str", "class_name": "str"}


def association_scores(
    samples: pd.DataFrame, seed: int, categorical: Collection[str] = ()
) -> Iterator[Row]:
    """Cramér's V for each attribute, and each class's share at each of its levels."""
    samples = samples[samples["label"].notna()]
    classes, rows = class_names(samples), np.arange(len(samples))
    bootstrap = Bootstrap(samples["group_id"], seed)
    for name in attribute_names(samples):
        levels = levels_of(samples[name], samples["group_id"], name in categorical)
        size = len(levels.categories)
        if size < 2:
            yield {"attribute": name, **missing("cramers_v", len(rows), "it has one value")}
            continue
        cells = levels.codes.astype(np.intp) * len(classes) + labels_of(samples)
        counts = bootstrap.sums(cells, size * len(classes), rows).reshape(-1, size, len(classes))
        yield {"attribute": name, **estimate("cramers_v", cramers_v(counts), len(rows), "")}
        with np.errstate(invalid="ignore"):
            shares = counts / counts.sum(axis=2, keepdims=True)
        for level, label in np.ndindex(counts.shape[1:]):
            keys = {
                "attribute": name,
                "level": levels.categories[level],
                "class_name": classes[label],
            }
            yield keys | estimate("share", shares[:, level, label], int(counts[0, level].sum()), "")
