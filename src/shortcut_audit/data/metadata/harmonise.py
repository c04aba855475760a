"""The one path from any format's table to rows with our columns."""

import hashlib

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold
from shortcut_audit.data.folder import FileRecord, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.metadata.labels import classify
from shortcut_audit.data.metadata.paths import FIELD, fill_template, locate
from shortcut_audit.data.metadata.reading import column
from shortcut_audit.data.phantom.cases import phantom_table
from shortcut_audit.study.dataset import Source


def harmonise(given: Source) -> tuple[pd.DataFrame, list[FileRecord]]:
    """One row for each input row, with the `reason` where it is left out; and the files read."""
    source = FORMATS[given.format].complete(given)
    if source.format == "phantom" or source.root is None:
        table = phantom_table(source.phantom)
        return _rows(table, table["path"], source), []
    if source.columns.label is None or source.path_template is None:
        raise AuditError(
            "dataset.columns must name the table's `path` and `label` columns, as in "
            "`columns: {path: File, label: Finding, group: Patient}`."
        )
    folder = Folder(source.root, source.encoding)
    needed = [*FIELD.findall(source.path_template), source.columns.label]
    table = FORMATS[given.format].read(folder, source, needed)
    folders, paths = fill_template(table, source.path_template)
    paths = locate(paths, folders, folder, source.allow_outside_root)
    return _rows(table, paths, source), folder.records


def _rows(table: pd.DataFrame, paths: pd.Series, source: Source) -> pd.DataFrame:
    labels = classify(
        column(table, str(source.columns.label)), source.classes, source.label_separator
    )
    # Hashed, so that prediction files show no file names and hold no spreadsheet formulas.
    ids = paths.map(lambda path: "s" + hashlib.sha256(path.encode()).hexdigest()[:16])
    groups = _one_spelling(column(table, source.columns.group)) if source.columns.group else ids
    rows = pd.DataFrame(
        {
            "sample_id": ids,
            "path": paths,
            "label": labels["label"],
            "class_name": labels["class_name"],
            "group_id": groups.fillna(ids),
            **{key: _one_spelling(column(table, name)) for key, name in source.attributes.items()},
            "reason": labels["reason"].mask(paths == "", "no path"),
        }
    )
    return _without_repeats(rows).reset_index(drop=True)


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Values that differ in letter case or spaces take their commonest spelling."""
    counts = cells.value_counts(sort=False).sort_index().sort_values(kind="stable")
    keys = {value: fold(value) for value in counts.index}
    usual = {key: value for value, key in keys.items()}
    return cells.map({value: usual[key] or None for value, key in keys.items()}).astype("str")


def _without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    repeated = rows[rows["path"].duplicated(keep=False) & (rows["path"] != "")]
    distinct = repeated.drop_duplicates()
    clashes = distinct[distinct["path"].duplicated(keep=False)]
    if len(clashes):
        first, second = clashes.index[clashes["path"] == clashes["path"].iloc[0]][:2]
        raise AuditError(
            f"Lines {first} and {second} list the image {clashes['path'].iloc[0]!r} with "
            f"different values ({clashes['path'].nunique():,} images do). Keep one row an image."
        )
    rows.loc[repeated.index.difference(distinct.index), "reason"] = "listed twice"
    return rows
