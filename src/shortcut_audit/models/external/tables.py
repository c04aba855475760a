"""A model of which there is only a table of predictions."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.text import fold
from shortcut_audit.data.config.dataset import Origin, Source
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.metadata.paths import FIELD
from shortcut_audit.data.samples import class_names, task_names
from shortcut_audit.data.tables.columns import (
    column,
    columns_by_name,
    has_column,
    places,
    row_names,
)
from shortcut_audit.data.tables.reading import read_metadata
from shortcut_audit.models.external.adapter import OutputAdapter
from shortcut_audit.models.external.config import Definition, OutputSpec
from shortcut_audit.models.external.known import (
    known_rows,
    reproduced,
    require_order,
    require_varied,
)

PATH_COLUMNS = ("path", "sample_id", "file", "filename", "file_path", "image")
FEW_SLIPS = 0.1
LABEL_COLUMNS = ("label", "labels", "y", "y_true", "target", "truth", "ground_truth")


class IncompleteError(AuditError):
    """A table lacks some of the test images."""


def listed_probabilities(
    model: Definition, samples: pd.DataFrame, rows: pd.DataFrame, source: Source
) -> Floats:
    """Those of `rows`, which the table must all have. It may have other images too."""
    file, tasks = (model.predictions or Path()).expanduser(), task_names(samples)
    origin = FORMATS[source.format].complete(source)
    keys = [model.path_column] if model.path_column else [*PATH_COLUMNS]
    keys += [] if model.path_column else FIELD.findall(origin.path_template or "")
    is_metadata = [file.resolve()] == [Path(source.root or "", t).resolve() for t in source.tables]
    saved = source if is_metadata else model
    table = read_metadata(file, [*keys, *(model.head or [])], saved.encoding, saved.sheet)
    try:
        if source.is_table_alone:
            key, lines = "", pd.Series(table.index, row_names(table))[rows["path"]]
        else:
            key = model.path_column or _first_of(table, keys)
            known = samples["sample_id" if fold(key) == "sample_id" else "path"]
            lines = _lines_of(column(table, key), known, rows, file)
        # The dataset's own columns hold no scores.
        used = [key, *_columns_of(origin)] if is_metadata else [key, origin.columns.label or ""]
        used += LABEL_COLUMNS
        # Nor does one without a digit. "95%" is no number, but may be meant as a score.
        used += [name for name, cells in table.items() if not cells.str.contains(r"\d").any()]
        others = [name for name in table.columns if name and fold(name) not in map(fold, used)]
        classes = tasks or class_names(samples)
        names = model.head or (_task_columns if tasks else _score_columns)(others, classes)
        lone_logit = model.output == "logits" and len(names) == 1 and len(others) > 1
        if lone_logit and not (model.multi_label or tasks):
            raise AuditError(
                f"If {names[0]!r} has a sigmoid of its own, set `multi_label: true`. If it shares "
                "a softmax, name a column for each class as `head`."
            )
        cells = (column(table, name)[lines] for name in names)
        scores = np.column_stack([_scores(own, model.output == "logits") for own in cells])
    except AuditError as error:
        raise type(error)(f"{file}: {error}") from error
    answers = OutputSpec(output=model.output, head=names if tasks else model.head)
    reader = OutputAdapter(model.name, answers, names, classes, bool(tasks), source.class_of)
    reader.require_as_declared(scores)
    probabilities = reader.probabilities(scores)
    if not (tasks or reader.is_named(len(names))):
        require_order(model.name, rows, probabilities, classes)
    return probabilities


def verified_table(
    model: Definition, samples: pd.DataFrame, rows: pd.DataFrame, source: Source
) -> tuple[pd.DataFrame, Floats, pd.DataFrame]:
    """`rows` and those with a known score, their probabilities, and how ours differ from those."""
    named = samples.iloc[known_rows(model, samples)]
    rows = samples.loc[rows.index.union(named.index).unique()]
    probabilities = listed_probabilities(model, samples, rows, source)
    # No scaling of ours can have saturated a table, and tiny scores may rank well.
    require_varied(model.name, probabilities, certain=1e-300)
    ours = probabilities[rows.index.get_indexer(named.index)]
    return rows, probabilities, reproduced(model, named, ours)


def _columns_of(origin: Origin) -> list[str]:
    names = [*origin.columns.model_dump().values(), *origin.tasks.values()]
    return list(filter(None, [*names, *(one.column for one in origin.attributes.values())]))


def _task_columns(others: list[str], tasks: list[str]) -> list[str]:
    if not (order := columns_by_name(tasks, others)):
        raise AuditError(
            f"Which of {listing(others)} has the scores of which task? As `head`, name one for "
            f"each of {listing(tasks)}, in their order."
        )
    return [others[place] for place in order]


def _first_of(table: pd.DataFrame, names: list[str]) -> str:
    if found := [name for name in names if has_column(table, name)]:
        return found[0]
    raise AuditError(f"Which of {listing(table.columns)} names the image? Set `path_column`.")


def _score_columns(others: list[str], classes: list[str]) -> list[str]:
    numbered, folded = [f"p_{label}" for label in range(len(classes))], set(map(fold, others))
    for names in (numbered, classes):
        if folded >= set(map(fold, names)) and f"p_{len(classes)}" not in folded:
            return names
    if order := columns_by_name(classes, others):
        return [others[place] for place in order]
    if not others:
        raise AuditError("It has labels, and no column of scores. Add the model's scores.")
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
        raise IncompleteError(
            f"It has no row for {len(absent):,} of the {len(rows):,} test images, such as "
            f"{listing(known[absent], 2)}; it has {listing(paths, 2)}. Add them, or leave them "
            "out with dataset.filters."
        )
    return pd.Series(wanted.index, wanted)[rows.index]


def _scores(cells: pd.Series, are_logits: bool) -> pd.Series:
    # No score has a thousands separator, so a comma is a decimal one.
    values = pd.to_numeric(
        cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-"), "coerce"
    ).astype(float)
    if len(absent := cells[~np.isfinite(values)]):
        raise AuditError(f"{places(absent)}: there is no score. Write a number.")
    # Where many lie outside, it is the declaration that is wrong.
    outside = ~values.between(0, 1 + 1e-6)
    if not are_logits and 0 < outside.mean() <= FEW_SLIPS:
        raise AuditError(f"{places(cells[outside])}: a probability is from 0 to 1. Correct it.")
    return values
