"""CheXpert (Irvin et al., AAAI 2019)."""

import pandas as pd

from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, keys_of
from shortcut_audit.data.tables.joins import stacked

SIGNATURE = ("Path", "Frontal/Lateral", "No Finding")
# The column is 1 or blank.
NO_FINDING = {"classes": {"no_finding": ["1"], "finding": ["0"]}, "blank": "negative"}


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    if not column(table, "Path").str.contains(r"valid[/\\]").any():
        valid = folder.optional_table("valid.csv", "CheXpert-v1.0*/valid.csv", needed=SIGNATURE)
        if valid is not None:
            table = stacked({"train": table, "valid": valid})
    path, age = column(table, "Path"), column(table, "Age")
    lateral = keys_of(column(table, "Frontal/Lateral")) == "lateral"
    return table.assign(
        # Each download has other folders above the patients, whose numbers are unique.
        image=path.str.replace(r"^.*[/\\](?=patient\d)", "", regex=True),
        patient=path.str.extract(r"(patient\d+)", expand=False).fillna(""),
        view=column(table, "AP/PA").mask(lateral, "Lateral"),
        age=age.mask(keys_of(age) == "0", ""),
    )


CHEXPERT = Format(
    tables=("train.csv", "CheXpert-v1.0*/train.csv", "train_cheXbert.csv"),
    signature=SIGNATURE,
    path_template="**/{image}",
    label="No Finding",
    labelling=NO_FINDING,
    group="patient",
    attributes={"view": "view", "sex": "Sex", "age": "age"},
    prepare=_prepare,
)
