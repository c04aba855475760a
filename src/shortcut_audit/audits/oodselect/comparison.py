"""The samples from which a subset is described."""

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.config import Comparison
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out, source_rows
from shortcut_audit.data.samples import class_names, examples_of, labelled

MOST_COMPARED = 5000
# At most this share of the subset's groups is spent on proposals.
PROPOSING_SHARE = 1 / 3


def compared_rows(
    samples: pd.DataFrame, shift: Shift, subset: pd.Series, settings: Comparison
) -> pd.DataFrame:
    """Returns the subset's rows and the comparison rows. `_selected` marks the subset."""
    pool = held_out(samples, shift)[1]
    inside = pool["sample_id"].isin(subset)
    source = labelled(source_rows(samples, shift), "train", "val", "test")
    sides = [pool[inside], pool[~inside] if settings.against == "rest" else source]
    if settings.within is not None:
        name = class_named(samples, settings.within)
        sides = [side[side["class_name"] == name] for side in sides]
    return pd.concat(
        examples_of(side, MOST_COMPARED).assign(_selected=selected)
        for side, selected in zip(sides, (True, False), strict=True)
    )


def class_named(samples: pd.DataFrame, requested: str) -> str:
    names = class_names(samples)
    if matches := [name for name in names if value_key(name) == value_key(requested)]:
        return matches[0]
    raise AuditError(
        f"oodselect.describe.within is {requested!r}, which is no "
        f"class.{suggestion(requested, names)} The classes are {listing(names)}."
    )


def proposing(rows: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Draws up to `count` rows of each side, one per group. Their groups must not be tested."""
    rows = rows.iloc[
        np.argsort([seed_for(seed, "proposing", sample_id) for sample_id in rows["sample_id"]])
    ]
    sides = [rows[rows["_selected"] == side].drop_duplicates("group_id") for side in (True, False)]
    # The other side's draws must not use up the subset's groups.
    sides[1] = sides[1].sort_values(
        "group_id", key=lambda groups: groups.isin(sides[0]["group_id"]), kind="stable"
    )
    count = min(count, *(int(PROPOSING_SHARE * len(side)) for side in sides))
    return pd.concat(side.head(count) for side in sides)


def tested(rows: pd.DataFrame, seen: pd.Series, count: int) -> pd.DataFrame:
    """Takes up to `count` rows of each side, from groups that have no `seen` sample."""
    unseen = rows[~rows["group_id"].isin(rows.loc[rows["sample_id"].isin(seen), "group_id"])]
    return unseen.groupby("_selected").head(count)
