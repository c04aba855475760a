"""MIMIC-CXR-JPG (Johnson et al., 2019)."""

import pandas as pd

from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.formats.chexpert import NO_FINDING
from shortcut_audit.data.tables.columns import column
from shortcut_audit.data.tables.joins import joined

STUDY = ("subject_id", "study_id")


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    labellers = (f"mimic-cxr-2.0.0-{name}.csv" for name in ("chexpert", "negbio"))
    # A study that the labeller skipped must not pass for one with every label blank.
    labels = folder.table(*labellers, needed=STUDY).assign(labelled="yes")
    table = joined(table, labels, STUDY)
    splits = folder.optional_table("mimic-cxr-2.0.0-split.csv", needed=("dicom_id", "split"))
    if splits is not None:
        table = joined(table, splits, ["dicom_id"])
    patients = folder.optional_table("patients.csv", "hosp/patients.csv", needed=["gender"])
    if patients is not None:
        table = joined(table, patients, ["subject_id"])
    return table.assign(prefix=column(table, "subject_id").str[:2])


MIMIC_CXR = Format(
    tables=("mimic-cxr-2.0.0-metadata.csv",),
    signature=("dicom_id", *STUDY),
    path_template="files/p{prefix}/p{subject_id}/s{study_id}/{dicom_id}.jpg",
    label="No Finding",
    labelling=NO_FINDING,
    group="subject_id",
    attributes={"view": "ViewPosition", "sex": "gender"},
    filters=(Filter(column="labelled", keep=["yes"], reason="study has no labels"),),
    prepare=_prepare,
)
