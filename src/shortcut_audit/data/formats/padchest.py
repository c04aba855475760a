"""PadChest (Bustos et al., Medical Image Analysis 2020)."""

import pandas as pd

from shortcut_audit.core.text import fold
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.tables.columns import column, each_value
from shortcut_audit.data.tables.numbers import numbers

# The ends of the file names that are known to be missing, truncated or broken.
BROKEN = (
    "21684011136696401.*_(?:00-043-192|00-059-087|00-064-025|00-075-001|00-097-074|00-102-045|"
    "00-102-064|00-129-131|00-157-045|00-163-058|00-168-009|00-176-115|00-196-188|01-178-104|"
    r"02-026-007|02-056-111|02-065-198|02-092-190|04-014-084|04-020-102|04-024-184)\.png"
)


def _unclear(cell: str) -> str:
    """`unchanged` says only that an earlier report still holds."""
    labels = set(map(fold, items_of(cell, None)))
    if "normal" in labels and len(labels) > 1:
        return "contradictory"
    return "unchanged" if labels == {"unchanged"} else ""


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    table = table.replace(["None", "nan"], "")
    age = numbers(column(table, "StudyDate_DICOM").str[:4]) - numbers(column(table, "PatientBirth"))
    return table.assign(
        unclear=each_value(column(table, "Labels"), _unclear),
        age=age.astype("Int64").astype("str").fillna(""),
        broken=column(table, "ImageID").str.fullmatch(BROKEN).astype("str"),
    )


PADCHEST = Format(
    tables=(
        "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv",
        "chest_x_ray_images_labels*.csv",
    ),
    signature=("ImageID", "PatientID", "Projection", "Labels"),
    path_template="**/{ImageID}",
    label="Labels",
    labelling={"classes": {"no_finding": ["normal"], "finding": ["*"]}, "blank": "drop"},
    group="PatientID",
    attributes={
        "scanner": "Manufacturer_DICOM",
        "sex": "PatientSex_DICOM",
        "view": "Projection",
        "age": "age",
    },
    filters=(
        Filter(column="broken", drop=["True"], reason="file is known to be broken"),
        Filter(column="Labels", drop=["exclude", "suboptimal study"]),
        Filter(column="unclear", drop=["unchanged"], reason="labelled only as unchanged"),
        Filter(column="unclear", drop=["contradictory"], reason="labelled normal beside findings"),
    ),
    prepare=_prepare,
)
