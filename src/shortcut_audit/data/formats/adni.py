"""ADNI (Petersen et al., Neurology 2010), as the slices that Melistas et al. cut from its scans."""

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, places
from shortcut_audit.data.tables.numbers import numbers

SLICE = (
    r"(?i)(?:^|/)(?P<subject>\d{3}_S_\d{4,5})/(?:.*/)?(?P<day>\d{4}-\d\d-\d\d)[^/]*/.*"
    r"slice(?P<slice>\d+)\.tiff?$"
)
# Visits are six months apart or more.
NEAREST_VISIT = pd.Timedelta(days=90)
DATE_FORMS = ("ISO8601", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y")


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    """Returns a row for each slice, with the visit that is nearest to its scan."""
    paths = pd.Series(folder.images, dtype="str")
    slices = paths.str.extract(SLICE).assign(image=paths).dropna()
    if slices.empty:
        raise AuditError(
            f"{folder.root} has no slices named like "
            "'002_S_0001/MPRAGE/2006-04-18_08_20_30.0/I1/scan_slice15.tiff'. Check dataset.root."
        )
    slices["when"] = pd.to_datetime(slices["day"], errors="coerce").astype("datetime64[s]")
    matched = pd.merge_asof(
        slices.dropna().sort_values("when"),
        _visits(table).sort_values("when"),
        on="when",
        by="subject",
        direction="nearest",
        tolerance=NEAREST_VISIT,
    )
    matched = matched.drop(columns="when").sort_values("image").fillna("")
    return matched.set_axis("of " + matched["image"])


def _visits(table: pd.DataFrame) -> pd.DataFrame:
    when, subject = _dates(column(table, "EXAMDATE")), column(table, "PTID")
    # The table's AGE is the age at the first visit.
    years = (when - when.groupby(subject).transform("min")).dt.days / 365.25
    age = (numbers(column(table, "AGE")) + years).round(2).astype("str").fillna("")
    visits = table.assign(subject=subject, when=when, age_at_visit=age, visit="found")
    return visits.dropna(subset="when")


def _dates(cells: pd.Series) -> pd.Series:
    """Parses dates as published, or as a spreadsheet saves them.

    The formats that fit the whole column must all give the same dates.
    """
    parsed = [pd.to_datetime(cells, format=form, errors="coerce") for form in DATE_FORMS]
    complete = [dates for dates in parsed if dates[cells != ""].notna().all()]
    if not complete or not all(dates.equals(complete[0]) for dates in complete):
        unclear = cells[parsed[0].isna() & (cells != "")]
        raise AuditError(f"{places(unclear, 3)}: not a clear date. Write it like 2006-04-18.")
    return complete[0].astype("datetime64[s]")


ADNI = Format(
    tables=("ADNIMERGE*.csv",),
    signature=("PTID", "EXAMDATE", "AGE", "PTGENDER", "WholeBrain", "Ventricles"),
    path_template="{image}",
    label="DX",
    group="subject",
    attributes={
        "apoe": "APOE4",
        "age": "age_at_visit",
        "sex": "PTGENDER",
        "brain_volume": "WholeBrain",
        "ventricle_volume": "Ventricles",
        "slice": "slice",
    },
    filters=(Filter(column="visit", keep=["found"], reason="no visit within 90 days of the scan"),),
    prepare=_prepare,
)
