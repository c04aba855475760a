"""HAM10000 (Tschandl, Rosendahl and Kittler, Scientific Data 2018)."""

import pandas as pd

from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.metadata.reading import column


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    # Some copies put the suffix in the id, and some lack the column of sources.
    table = table.rename(columns=str.lower)
    table["image_id"] = column(table, "image_id").str.removesuffix(".jpg")
    return table if "dataset" in table else table.assign(dataset="")


HAM10000 = Format(
    tables=("HAM10000_metadata.csv", "HAM10000_metadata", "HAM10000_metadata.tab"),
    path_template="**/{image_id}.jpg",
    label="dx",
    group="lesion_id",
    attributes={"site": "dataset", "sex": "sex", "age": "age", "localization": "localization"},
    prepare=_prepare,
)
