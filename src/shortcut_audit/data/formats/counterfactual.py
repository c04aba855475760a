"""The datasets of Melistas et al.'s benchmark of counterfactual images."""

from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format, joined, stacked
from shortcut_audit.data.images.containers import read_idx
from shortcut_audit.data.tables.columns import column, keys_of, places
from shortcut_audit.data.tables.numbers import numbers

PREFIXES = {"train": "train", "test": "t10k"}
IMAGE = "image_id"
YES_NO = {"1": "yes", "-1": "no"}
PARTITIONS = {"0": "train", "1": "val", "2": "test"}
# The further columns of CelebA, and the files that hold them.
CELEBA_LISTS = {"partition": "list_eval_partition", "identity": "identity_CelebA"}
SLICE = (
    r"(?i)(?:^|/)(?P<subject>\d{3}_S_\d{4,5})/(?:.*/)?(?P<day>\d{4}-\d\d-\d\d)[^/]*/.*"
    r"slice(?P<slice>\d+)\.tiff?$"
)
# Visits are six months apart or more.
NEAREST_VISIT = pd.Timedelta(days=90)
DATE_FORMS = ("ISO8601", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y")


class MorphoMNIST(Format):
    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        folder.table(*self.tables, needed=self.signature)  # At least one table must exist.
        parts = {}
        for split, prefix in PREFIXES.items():
            table = folder.optional_table(f"{prefix}-morpho.csv", needed=self.signature)
            if table is not None:
                parts[split] = _with_images(table, folder, prefix)
        return stacked(parts)

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        """Uses the published split, if both of its parts are present."""
        return super().fitted(origin, table) if table["split"].nunique() > 1 else origin


def _with_images(table: pd.DataFrame, folder: Folder, prefix: str) -> pd.DataFrame:
    images = _file(folder, f"{prefix}-images-idx3-ubyte")
    labels = _file(folder, f"{prefix}-labels-idx1-ubyte")
    digits, cells = read_idx(labels, 1), column(table, "index")
    if len(digits) != len(read_idx(images, 3)):
        raise AuditError(f"{images} and {labels} differ in length. Download both again.")
    if not (known := (positions := numbers(cells)).isin(range(len(digits)))).all():
        raise AuditError(f"{places(cells[~known])}: not the number of an image in {images.name}.")
    positions = positions.astype(int)
    return table.assign(
        image=f"{images.name}#" + positions.astype(str), digit=digits[positions].astype(str)
    )


def _file(folder: Folder, name: str) -> Path:
    if not (path := folder.find(name)):
        raise AuditError(f"{folder.root} has no file {name}.gz. Check dataset.root.")
    return path


MORPHOMNIST = MorphoMNIST(  # Castro et al., JMLR 2019, with the attributes of Pawlowski et al.
    tables=tuple(f"{prefix}-morpho.csv" for prefix in PREFIXES.values()),
    signature=("index", "thickness", "intensity"),
    path_template="{image}",
    known_by_name=True,
    label="digit",
    optional_roles={"split": "split"},
    attributes={"thickness": "thickness", "intensity": "intensity"},
    packed=True,
)


class CelebA(Format):
    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        names = origin.tables or self.tables
        table = _read_list(folder, *names, needed=self.signature)
        if table is None:
            table = folder.table(*names, needed=self.signature)  # This raises, and names the file.
        table = table.replace(YES_NO | {f"{code}.0": word for code, word in YES_NO.items()})
        for added, stem in CELEBA_LISTS.items():
            extra = _read_list(folder, *_celeba_tables(stem), needed=(IMAGE, added), header=False)
            table = table if extra is None else joined(table, extra, [IMAGE])
        if "partition" in table:
            table = table.assign(split=keys_of(table["partition"]).replace(PARTITIONS))
        return table


def _celeba_tables(name: str) -> tuple[str, ...]:
    return f"{name}.txt", f"*/{name}.txt", f"{name}.csv"


def _read_list(
    folder: Folder, *names: str | Path, needed: tuple[str, ...], header: bool = True
) -> pd.DataFrame | None:
    """A text file with a `header` starts with a count, and does not name its first column."""
    path = folder.find(*names)
    if not path or ".txt" not in path.suffixes:
        return folder.optional_table(*names, needed=needed)
    layout = {"skiprows": 1} if header else {"names": needed[1:]}
    try:
        table = pd.read_csv(path, sep=r"\s+", dtype=str, encoding="utf-8-sig", **layout)
    except (ValueError, OSError, EOFError) as error:
        raise AuditError(f"{path} is not as published ({error}). Download it again.") from error
    if isinstance(table.index, pd.RangeIndex) or table.isna().any(axis=None):
        raise AuditError(f"{path} is cut short or is not as published. Download it again.")
    first = 3 if header else 1
    return table.reset_index(names=IMAGE).set_axis(range(first, first + len(table)))


CELEBA = CelebA(  # Liu et al., ICCV 2015; with its own text files or Kaggle's CSV files
    tables=_celeba_tables("list_attr_celeba"),
    signature=(IMAGE, "Smiling"),
    path_template=f"**/img_align_celeba/{{{IMAGE}}}",
    known_by_name=True,
    label="Smiling",
    optional_roles={"group": "identity", "split": "split"},
    attributes={name.lower(): name for name in ("Eyeglasses", "Young", "Male", "No_Beard", "Bald")},
)


def _prepare_adni(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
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


ADNI = Format(  # Petersen et al., Neurology 2010; as the benchmark's slices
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
    prepare=_prepare_adni,
)
