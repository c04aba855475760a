"""A model of which there is only a table of predictions."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.text import fold
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.samples import class_names
from shortcut_audit.data.tables.columns import column, has_column, places
from shortcut_audit.data.tables.reading import read_metadata
from shortcut_audit.models.finished.answers import Reader
from shortcut_audit.study.finished import Answers, Definition

PATH_COLUMNS = ("path", "sample_id", "file", "filename", "file_path", "image")


def listed_probabilities(
    model: Definition, samples: pd.DataFrame, rows: pd.DataFrame
) -> NDArray[np.float64]:
    """Those of `rows`, which the table must all have. It may have other images too."""
    file, classes = (model.predictions or Path()).expanduser(), class_names(samples)
    table = read_metadata(
        file, [*([model.path_column] if model.path_column else PATH_COLUMNS), *(model.head or [])]
    )
    try:
        key = model.path_column or _first_of(table, PATH_COLUMNS)
        names = model.head or _score_columns(table, key, classes)
        lone_logit = model.output == "logits" and len(names) == 1 and table.shape[1] > 2
        if lone_logit and not model.multi_label:
            raise AuditError(
                f"If {names[0]!r} has a sigmoid of its own, set `multi_label: true`. If it shares "
                "a softmax, name a column for each class as `head`."
            )
        paths = column(table, key)
        known = samples["sample_id" if fold(key) == "sample_id" else "path"]
        table = table.loc[_lines_of(paths, known, rows, file)]
        scores = np.column_stack([_scores(column(table, name)) for name in names])
    except AuditError as error:
        raise AuditError(f"{file}: {error}") from error
    reader = Reader(model.name, Answers(output=model.output, head=model.head), names, classes)
    reader.require_as_declared(outputs := torch.from_numpy(scores))
    return reader.logits(outputs).softmax(dim=1).numpy()


def _first_of(table: pd.DataFrame, names: tuple[str, ...]) -> str:
    if found := [name for name in names if has_column(table, name)]:
        return found[0]
    raise AuditError(f"Which of {listing(table.columns)} names the image? Set `path_column`.")


def _score_columns(table: pd.DataFrame, key: str, classes: list[str]) -> list[str]:
    numbered = [f"p_{label}" for label in range(len(classes))]
    more = has_column(table, f"p_{len(classes)}")
    for names in (numbered, classes):
        if all(has_column(table, name) for name in names) and not more:
            return names
    others = [name for name in table.columns if name and fold(name) != fold(key)]
    if len(others) == 1 and not re.fullmatch(
        rf"p_0|{re.escape(fold(classes[0]))}", fold(others[0])
    ):
        return others
    raise AuditError(
        f"Which of {listing(others)} has the scores? As `head`, name that of the second of two "
        "classes, or one for each class."
    )


def _lines_of(paths: pd.Series, known: pd.Series, rows: pd.DataFrame, file: Path) -> pd.Series:
    # Names alone count only where no path fits: other images may have the same ones.
    found = positions_of(paths, known, file, names_suffice=False)
    found = found if (found >= 0).any() else positions_of(paths, known, file, names_suffice=True)
    positions = pd.Series(found, paths.index)
    wanted = positions[positions.isin(rows.index)]
    if (twice := wanted.duplicated(keep=False)).any():
        raise AuditError(
            f"{places(paths[wanted.index[twice]])}: an image has several rows. Keep one."
        )
    if len(absent := rows.index.difference(wanted)):
        raise AuditError(
            f"It has no row for {len(absent):,} of the {len(rows):,} test images, such as "
            f"{listing(known[absent], 2)}; it has {listing(paths, 2)}. Add them, or leave them "
            "out with dataset.filters."
        )
    return pd.Series(wanted.index, wanted)[rows.index]


def _scores(cells: pd.Series) -> pd.Series:
    # No score has a thousands separator, so a comma is a decimal one.
    values = pd.to_numeric(
        cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-"), "coerce"
    ).astype(float)
    if values.isna().any():
        raise AuditError(f"{places(cells[values.isna()])}: there is no score. Write a number.")
    return values
