"""VinDr-CXR (Nguyen et al., Scientific Data 2022), as PhysioNet or Kaggle ships it."""

import pandas as pd

from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, has_column, keys_of
from shortcut_audit.data.tables.joins import names_of, stacked

NORMAL, DISPUTED = "No finding", "Disputed finding"


def _votes(table: pd.DataFrame) -> pd.DataFrame:
    """For each image and finding, returns the share of the image's readers who saw the finding."""
    image = column(table, "image_id").rename("image_id")
    readers = [column(table, "rad_id")] if has_column(table, "rad_id") else []
    if has_column(table, "class_name"):
        indicators = pd.get_dummies(column(table, "class_name"))
    else:
        names = [name for name in table.columns if name.lower() not in ("", "image_id", "rad_id")]
        indicators = pd.DataFrame({name: keys_of(table[name]) == "1" for name in names})
    votes = (
        indicators.groupby([image, *readers], sort=False).any().groupby(level=0, sort=False).mean()
    )
    return votes.rename(columns={"Other diseases": "Other disease"})


def _images(table: pd.DataFrame) -> pd.DataFrame:
    votes = _votes(table)
    majority = names_of(votes > 0.5)
    seen = names_of(votes.drop(columns=NORMAL, errors="ignore") > 0)
    labels = {"majority": majority.replace("[]", DISPUTED), "any": seen.replace("[]", NORMAL)}
    first_rows = column(table, "image_id").drop_duplicates().index
    return pd.DataFrame(labels).reset_index().set_axis(first_rows)


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    tables = {"train": _images(table)}
    names = ("annotations/image_labels_test.csv", "image_labels_test.csv")
    test = folder.optional_table(*names, needed=["image_id"])
    if test is not None and not has_column(table, "class_name"):
        tables["test"] = _images(test)
    return stacked(tables)


VINDR_CXR = Format(
    tables=("annotations/image_labels_train.csv", "image_labels_train.csv", "train.csv"),
    signature=("image_id", "rad_id"),
    path_template="{split}/{image_id}",
    label="majority",
    labelling={"classes": {"no_finding": [NORMAL], "finding": ["*"]}},
    attributes={"sex": "dicom:PatientSex", "age": "dicom:PatientAge"},
    prepare=_prepare,
)
