"""Views of the samples table that several stages share."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import value_key
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.study.shifts import Shift


def class_names(samples: pd.DataFrame) -> list[str]:
    return list(samples.dropna(subset="label").groupby("label")["class_name"].first())


def labelled(samples: pd.DataFrame, *splits: str) -> pd.DataFrame:
    """The rows with a label. Their index stays their position in the image array."""
    return samples[samples["label"].notna() & samples["split"].isin(splits)]


def labels_of(samples: pd.DataFrame) -> NDArray[np.intp]:
    return samples["label"].to_numpy(dtype=np.intp)


def examples_of(samples: pd.DataFrame, count: int = 8) -> pd.DataFrame:
    """Rows to show. Ids are hashes, so the first ones are a random draw that never changes."""
    return samples.sort_values("sample_id").head(count)


def balanced_examples(samples: pd.DataFrame, count: int) -> pd.DataFrame:
    """Up to `count` random labelled rows, of which the classes take turns."""
    shuffled = examples_of(samples, len(samples)).dropna(subset="label")
    return shuffled.loc[
        shuffled.groupby("label").cumcount().sort_values(kind="stable").index[:count]
    ]


def attribute(samples: pd.DataFrame, name: str) -> pd.Series:
    names = attribute_names(samples)
    if name not in names:
        raise AuditError(
            f"The dataset has no attribute {name!r}.{suggestion(name, names)} It has "
            f"{listing(names)}; add others under dataset.attributes."
        )
    return samples[name]


def spelled_as_in(samples: pd.DataFrame, name: str, values: list[str]) -> list[str]:
    """The data's own spellings of attribute values that a study names."""
    present = sorted(attribute(samples, name).dropna().unique())
    known = set(map(value_key, present))
    for value in values:
        if value_key(value) not in known:
            raise AuditError(
                f"No sample has {name} = {value!r}.{suggestion(value, present)} "
                f"Its values are {listing(present)}."
            )
    wanted = set(map(value_key, values))
    return [value for value in present if value_key(value) in wanted]


def in_source(samples: pd.DataFrame, shift: Shift) -> pd.Series:
    values = spelled_as_in(samples, shift.attribute, shift.source)
    return samples[shift.attribute].isin(values)


def in_target(samples: pd.DataFrame, shift: Shift) -> pd.Series:
    values = spelled_as_in(samples, shift.attribute, shift.target)
    return samples[shift.attribute].isin(values)
