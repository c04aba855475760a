"""How closely each attribute is tied to the label: the room that the data leaves for a shortcut."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.data.metadata.attributes import binned
from shortcut_audit.data.metadata.cells import natural
from shortcut_audit.data.samples import class_names, labels_of
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.data.tables.numbers import numbers

KEYS = {"attribute": "str", "level": "str", "class_name": "str"}
MOST_LEVELS, FEWEST_NAMED = 12, 10
BLANK, OTHERS = "(blank)", "(all others)"


def association_scores(samples: pd.DataFrame, seed: int) -> Iterator[Row]:
    """Cramér's V for each attribute, and each class's share at each of its levels."""
    samples = samples[samples["label"].notna()]
    classes, rows = class_names(samples), np.arange(len(samples))
    bootstrap = Bootstrap(samples["group_id"], seed)
    for name in attribute_names(samples):
        levels = levels_of(samples[name])
        size = len(levels.categories)
        if size < 2:
            yield {"attribute": name, **missing("cramers_v", len(rows), "it has one value")}
            continue
        cells = levels.codes.astype(np.intp) * len(classes) + labels_of(samples)
        counts = bootstrap.counts(cells, size * len(classes), rows).reshape(-1, size, len(classes))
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


def cramers_v(counts: Replicates) -> Replicates:
    """From replicates x levels x classes, less the association that chance alone gives.

    Chance inflates V squared in the data, and as much again in a resample. The resamples' mean
    excess measures it, and unlike a formula it allows for several images of one patient.
    """
    margins = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True)
    phi_squared = (counts**2 / np.maximum(margins, 1)).sum(axis=(1, 2)) - 1
    squares = phi_squared / (min(counts.shape[1:]) - 1)
    bias = max(squares[1:].mean() - squares[0], 0)
    return np.sqrt(np.clip(np.r_[squares[0] - bias, squares[1:] - 2 * bias], 0, 1))


def levels_of(values: pd.Series) -> pd.Categorical:
    """Many numbers become quartiles, and many words their commonest. A blank is a level too."""
    order = sorted(values.dropna().unique(), key=natural)
    if len(order) > MOST_LEVELS:
        try:
            amounts = numbers(values.fillna(""))
            values = binned(amounts, sorted(set(amounts.quantile([0.25, 0.5, 0.75], "higher"))))
            order = amounts.groupby(values).min().sort_values().index.tolist()
        except AuditError:
            counts = values.value_counts()
            # A rare one may be an identifier.
            order = [*counts[counts >= FEWEST_NAMED].index[: MOST_LEVELS - 1], OTHERS]
            values = values.where(values.isin(order) | values.isna(), OTHERS)
    levels = pd.Categorical(values.fillna(BLANK), list(dict.fromkeys([*order, BLANK])))
    return levels.remove_unused_categories()
