"""A split that comes with the data."""

from collections.abc import Mapping

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import value_key
from shortcut_audit.data.splits import SPLITS
from shortcut_audit.data.tables.columns import each_value, places

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "train_val", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def supplied_splits(cells: pd.Series, own_words: Mapping[str, str]) -> tuple[pd.Series, pd.Series]:
    """The splits that each row may go to, separated by spaces, and the reason where it has none.

    A split that was not supplied is taken out of the training rows.
    """
    words = {"": "drop", **SPLIT_WORDS, **{value_key(word): to for word, to in own_words.items()}}
    splits = each_value(cells, lambda cell: words.get(value_key(cell)))
    if splits.isna().any():
        raise AuditError(
            f"{places(cells[splits.isna()])}: not a split. Say what it means, as in "
            f"`split_map: {{{cells[splits.isna()].iloc[0]}: test}}`; train, val and drop work too."
        )
    absent = [split for split in SPLITS if not (splits == split).any()]
    reasons = each_value(splits, lambda split: "in no split" if split == "drop" else None)
    return splits.mask(splits == "train", " ".join(["train", *absent])), reasons
