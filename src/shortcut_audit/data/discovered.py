"""The candidates of discovery, as attributes of the samples."""

import re

import pandas as pd

MEMBER = "member"
OTHER = "other"


def candidate_name(rank: int) -> str:
    return f"hidden-{rank}"


def rank_in(name: str) -> int | None:
    """The rank of the candidate that has this name, if one can have it."""
    match = re.fullmatch(r"hidden-([1-9]\d*)", name)
    return int(match[1]) if match else None


def as_attributes(members: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """A column for each of one model's candidates, unless the samples have one of that name."""
    levels = members["member"].map({True: MEMBER, False: OTHER}).astype("str")
    columns = {
        name: samples["sample_id"].map(rows.set_axis(members["sample_id"][rows.index]))
        for name, rows in levels.groupby(members["candidate"], sort=False)
        if name not in samples
    }
    return pd.DataFrame(columns, samples.index)
