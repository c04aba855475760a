"""Subtracts one model's review from another's. Both share their resamples, so this is paired."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.core.estimates import Change, Estimate
from shortcut_audit.core.storage import Frames, Stored
from shortcut_audit.core.summaries import Row, summary_table

# What identifies an estimate within one model's review, apart from its threshold.
SHARED_KEYS = ["task", "attribute", "level", "reference", "other_attribute", "other_level"]
SHARED_KEYS += ["class_name", "basis", "test"]
KEYS = {
    **dict.fromkeys(["model", "baseline", *SHARED_KEYS], "str"),
    **dict.fromkeys(["model_value", "baseline_value", "standard_error"], "float64"),
}


@dataclass(frozen=True)
class Differences(Stored):
    summary: pd.DataFrame
    # The images that one model gets right and the other wrong.
    cases: pd.DataFrame


def compare_models(pairs: list[tuple[str, str]], reviews: Mapping[str, Frames]) -> Differences:
    """Each model's review has its `replicates` and its `decisions`."""
    found = [_differences(model, baseline, reviews) for model, baseline in pairs]
    return Differences(
        pd.concat(own.summary for own in found), pd.concat(own.cases for own in found)
    )


def _differences(model: str, baseline: str, reviews: Mapping[str, Frames]) -> Differences:
    def joined(table: str, keys: list[str]) -> pd.DataFrame:
        new, old = (reviews[name][table] for name in (model, baseline))
        return new.merge(old, on=keys, suffixes=("", "_old"), validate="one_to_one")

    names = {"model": model, "baseline": baseline}
    rows = (row | names for row in _rows(joined("replicates", [*SHARED_KEYS, "metric"])))
    cases = joined("decisions", ["task", "sample_id", "class_name"])
    new, old = (cases[column] == cases["class_name"] for column in ("decision", "decision_old"))
    cases = cases.assign(**names, right=np.where(new, model, baseline))[new != old]
    columns = [*names, "task", "sample_id", "class_name", "right"]
    return Differences(summary_table(rows, KEYS), cases[columns].reset_index(drop=True))


def _rows(pairs: pd.DataFrame) -> Iterator[Row]:
    for pair in pairs.to_dict("records"):
        new, old = (np.asarray(pair[name], float) for name in ("replicates", "replicates_old"))
        count = min(pair["n"], pair["n_old"])
        reason = next(filter(pd.notna, (pair["reason"], pair["reason_old"])), None)
        change = Change(new - old, [max(min(pair["groups"], pair["groups_old"]), 1)])
        keys = {key: pair[key] for key in SHARED_KEYS}
        keys |= {"model_value": new[0], "baseline_value": old[0]}
        keys["standard_error"] = change.variance**0.5
        yield Estimate(pair["metric"], count, change, reason, keys).to_row()
