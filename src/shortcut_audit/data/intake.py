"""Counts that show what reading the dataset did to it."""

import pandas as pd

from shortcut_audit.data.config.dataset import DOMAIN
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.data.tables.columns import each_value

MIN_LOST_IMAGES = 2
NEARLY_ALL = 0.95


def has_images(rows: pd.DataFrame, needed: bool) -> bool:
    """A study of tables uses images only if nearly all of them were found."""
    kept = rows[rows["reason"].isna()]
    return needed or bool(kept["_found"].mean() >= NEARLY_ALL)


def decoded_rows(rows: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """The rows that have an image in the array, in the array's order."""
    return rows[rows["reason"].isna()][files["reason"].isna().to_numpy()]


def label_counts(rows: pd.DataFrame, separators: dict[str, str | None]) -> pd.DataFrame:
    """`part, value, outcome, rows`: each label as written, and the class or reason it led to.

    `separators` has the label separator of each part, or of the one dataset under the name "".
    """
    rows = rows.dropna(subset="_label")
    counts = (
        pd.DataFrame(
            {
                "part": "" if "" in separators else rows[DOMAIN],
                "value": rows["_label"],
                "outcome": rows["class_name"].fillna("left out: " + rows["reason"]),
            }
        )
        .fillna({"outcome": "no label"})
        .value_counts()
        .reset_index(name="rows")
    )
    items = [items_of(v, separators[p]) or [""] for p, v in counts[["part", "value"]].to_numpy()]
    counts = counts.assign(value=items).explode("value").astype({"value": "str"})
    # A spreadsheet writes 1 where another table has 1.0.
    counts["value"] = each_value(counts["value"], lambda value: value.removesuffix(".0"))
    totals = counts.groupby(["part", "value", "outcome"], as_index=False)["rows"].sum()
    return totals.sort_values(["part", "rows"], ascending=[True, False], ignore_index=True)


def uneven_losses(rows: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """`attribute, level, lost, images`: classes and values that lost most of their images."""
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
    readable_share = 1 - table["lost"] / table["images"]
    others_readable_share = 1 - (unreadable.sum() - table["lost"]) / (len(kept) - table["images"])
    return table[(readable_share <= others_readable_share / 2) & (table["lost"] >= MIN_LOST_IMAGES)]


def loss_warning(table: pd.DataFrame) -> str | None:
    if table.empty:
        return None
    facts = [
        f"{row.lost:,} of {row.images:,} with {row.attribute} “{row.level}”"
        for row in table.nlargest(8, "lost").itertuples()
    ]
    return (
        f"Unreadable images are not spread evenly: they are {'; '.join(facts)}. The results do "
        "not speak for these. excluded.parquet gives the reasons."
    )
