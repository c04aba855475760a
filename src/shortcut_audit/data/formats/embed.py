"""EMBED, the open release (Jeong et al., Radiology: Artificial Intelligence 2023)."""

import pandas as pd

from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, keys_of
from shortcut_audit.data.tables.joins import joined

DENSITIES = {"1": "A", "2": "B", "3": "C", "4": "D"}


def _names(table: str) -> tuple[str, ...]:
    stem = f"EMBED_OpenData_{table}"
    return tuple(f"{at}{stem}{twin}.csv" for twin in ("", "_reduced") for at in ("tables/", ""))


def _densities(folder: Folder) -> pd.DataFrame:
    """The clinical table has one row per finding. An exam takes its first density from A to D."""
    findings = folder.table(*_names("clinical"), needed=("acc_anon", "tissueden"))
    densities = keys_of(column(findings, "tissueden")).map(DENSITIES)
    exams = pd.DataFrame({"acc_anon": keys_of(column(findings, "acc_anon")), "density": densities})
    return exams.dropna().drop_duplicates("acc_anon")


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    series, view = column(table, "SeriesDescription"), column(table, "ViewPosition")
    view = view.mask(view == "", series.str.extract("(CC|MLO)", expand=False).fillna(""))
    # Paths start on the publisher's machine.
    image = column(table, "anon_dicom_path").str.replace(r"^.*/(cohort_\d+/)", r"\1", regex=True)
    scanner = column(table, "ManufacturerModelName")
    return joined(table, _densities(folder), ["acc_anon"]).assign(
        image=image,
        stem=image.str.replace(r"^.*/|\.dcm$", "", regex=True),
        repeated=image.duplicated().astype("str"),
        view=view.mask(series.isin(["RXCCL", "LXCCL"]), "XCCL"),
        scanner=scanner.str.replace(r"( VERSION)? ADS_.*", "", regex=True),
    )


EMBED = Format(
    tables=_names("metadata"),
    signature=("empi_anon", "acc_anon", "anon_dicom_path"),
    path_template="**/{image}",
    label="density",
    labelling={"blank": "drop"},
    group="empi_anon",
    attributes={"scanner": "scanner", "view": "view", "side": "ImageLateralityFinal"},
    filters=(
        Filter(column="repeated", drop=["True"], reason="listed twice"),
        Filter(column="view", keep=["CC", "MLO"]),
        Filter(column="PatientSex", keep=["F"]),
        Filter(column="spot_mag", keep=["", "0"], reason="spot or magnification view"),
    ),
    prepare=_prepare,
)
