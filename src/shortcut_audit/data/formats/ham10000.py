"""HAM10000 (Tschandl, Rosendahl and Kittler, Scientific Data 2018)."""

import pandas as pd

from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    # Some copies put the suffix in the id.
    return table.assign(image=column(table, "image_id").str.removesuffix(".jpg"))


HAM10000 = Format(
    tables=("HAM10000_metadata.csv", "HAM10000_metadata", "HAM10000_metadata.tab"),
    signature=("lesion_id", "image_id", "dx"),
    path_template="**/{image}.jpg",
    label="dx",
    group="lesion_id",
    attributes={"site": "dataset", "sex": "sex", "age": "age", "localization": "localization"},
    anatomy=Anatomy(masks="**/{stem}_segmentation.png"),
    prepare=_prepare,
)
