"""Counts that show what reading the dataset did to it, and how its attributes go with the label."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import cramers_v
from shortcut_audit.core.storage import Stored
from shortcut_audit.core.summaries import Row, estimate, missing, summary_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import DOMAIN
from shortcut_audit.data.metadata.cells import NO_SEPARATOR, items_of
from shortcut_audit.data.samples import labels_of
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.data.tables.columns import each_value

# One lost image is an accident.
MIN_LOST_IMAGES = 2
# Losing this much more of a level than of the others can move its rates by half their limit.
LOSS_GAP = 0.05
# The chance that losses which fall at random seem uneven at any level.
LOSS_LEVEL = 0.01
KEYS = {"attribute": "str", "level": "str", "class_name": "str"}


@dataclass(frozen=True)
class DataDescription(Stored):
    """What a review board is told of the data."""

    labels: pd.DataFrame
    associations: pd.DataFrame
    # Only a study leaves rows out, and splits the rest.
    excluded: pd.DataFrame = field(default_factory=partial(pd.DataFrame, columns=["reason"]))
    leaks: pd.DataFrame = field(
        default_factory=partial(pd.DataFrame, columns=["sample_id", "kind"])
    )

    @classmethod
    def of(cls, cohort: Cohort, seed: int) -> "DataDescription":
        labels = cohort.samples["class_name"].fillna("")
        rows = cohort.samples.assign(_label=labels, reason=pd.Series(dtype="str"))
        return cls(label_counts(rows, {"": NO_SEPARATOR}), associations(cohort, seed))


def label_counts(rows: pd.DataFrame, separators: dict[str, str | None]) -> pd.DataFrame:
    """`part, value, outcome, rows`: each label as written, and the class or reason it led to.

    `separators` has the label separator of each part, or of the one dataset under the name "".
    """
    rows = rows.dropna(subset="_label")
    outcomes = rows["class_name"].fillna("left out: " + rows["reason"]).fillna("no label")
    parts = "" if "" in separators else rows[DOMAIN]
    table = pd.DataFrame({"part": parts, "value": rows["_label"], "outcome": outcomes})
    counts = table.value_counts().reset_index(name="rows")
    items = [items_of(v, separators[p]) or [""] for p, v in counts[["part", "value"]].to_numpy()]
    counts = counts.assign(value=items).explode("value").astype({"value": "str"})
    # A spreadsheet writes 1 where another table has 1.0.
    counts["value"] = each_value(counts["value"], lambda value: value.removesuffix(".0"))
    totals = counts.groupby(["part", "value", "outcome"], as_index=False)["rows"].sum()
    return totals.sort_values(["part", "rows"], ascending=[True, False], ignore_index=True)


def losses_by_level(rows: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """Returns `attribute, level, lost, images` where far more images were lost than elsewhere."""
    kept = rows[rows["reason"].isna()]
    unreadable = files["reason"].notna().set_axis(kept.index)
    tables = [
        unreadable.groupby(kept[name].rename("level"))
        .agg(lost="sum", images="size")
        .reset_index()
        .assign(attribute="class" if name == "class_name" else name)
        for name in ["class_name", *attribute_names(kept)]
    ]
    table = pd.concat(tables, ignore_index=True)[["attribute", "level", "lost", "images"]]
    # Each level is compared with all other images, because in a partial download most images of
    # every level are missing.
    share = table["lost"] / table["images"]
    elsewhere = (unreadable.sum() - table["lost"]) / (len(kept) - table["images"])
    chance = bdtrc(table["lost"] - 1, table["images"], unreadable.mean()) * len(table)
    is_marked = (share - elsewhere >= LOSS_GAP) & (chance < LOSS_LEVEL)
    is_halved = 1 - share <= (1 - elsewhere) / 2
    return table[(is_marked | (is_halved & (chance < 1))) & (table["lost"] >= MIN_LOST_IMAGES)]


def associations(cohort: Cohort, seed: int) -> pd.DataFrame:
    """Returns Cramér's V for each attribute, and each class's share at each of its levels."""
    return summary_table(_association_rows(cohort, seed), KEYS)


def _association_rows(cohort: Cohort, seed: int) -> Iterator[Row]:
    is_labelled = cohort.samples["label"].notna().to_numpy()
    samples, classes = cohort.samples[is_labelled], cohort.tasks[0].classes
    rows, bootstrap = np.arange(len(samples)), Bootstrap(cohort.groups[is_labelled], seed)
    for name in cohort.attributes:
        levels = cohort.levels(name)[is_labelled].remove_unused_categories()
        size = len(levels.categories)
        if size < 2:
            yield {"attribute": name, **missing("cramers_v", len(rows), "it has one value")}
            continue
        cells = levels.codes.astype(np.intp) * len(classes) + labels_of(samples)
        counts = bootstrap.sums(cells, size * len(classes), rows).reshape(-1, size, len(classes))
        yield {"attribute": name, **estimate("cramers_v", cramers_v(counts), len(rows), "")}
        with np.errstate(invalid="ignore"):
            shares = counts / counts.sum(axis=2, keepdims=True)
        for place, level in enumerate(levels.categories):
            for label, class_name in enumerate(classes):
                share = estimate("share", shares[:, place, label], int(counts[0, place].sum()), "")
                yield {"attribute": name, "level": level, "class_name": class_name} | share
