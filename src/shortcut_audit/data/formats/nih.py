"""NIH ChestX-ray14 (Wang et al., CVPR 2017)."""

import pandas as pd

from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    return table.rename(columns={"Patient Sex": "Patient Gender"})


NIH = Format(
    tables=("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv"),
    path_template="**/{Image Index}",
    label="Finding Labels",
    label_separator="|",
    classes={"no_finding": ["No Finding"], "finding": ["*"]},
    group="Patient ID",
    attributes={"view": "View Position", "sex": "Patient Gender", "age": "Patient Age"},
    prepare=_prepare,
)
