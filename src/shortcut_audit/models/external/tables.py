"""Reads an external model that exists only as a table of predictions."""

import re
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Floats, Mask
from shortcut_audit.core.text import fold
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import Origin, Source
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.metadata.paths import FIELD
from shortcut_audit.data.samples import task_names, tested
from shortcut_audit.data.tables.columns import (
    column,
    columns_by_name,
    errors_about,
    has_column,
    places,
    row_names,
)
from shortcut_audit.data.tables.reading import read_metadata
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.external.config import Definition, Output, OutputSpec
from shortcut_audit.models.verification import known_rows

PATH_COLUMNS = ("path", "sample_id", "file", "filename", "file_path", "image")
MAX_TYPO_SHARE = 0.1
LABEL_COLUMNS = ("label", "labels", "y", "y_true", "target", "truth", "ground_truth")


class IncompleteError(AuditError):
    """A table lacks some of the test images."""


def listed_outputs(
    model: Definition,
    cohort: Cohort,
    rows: pd.DataFrame,
    source: Source,
    needed: Mask | bool = True,
) -> tuple[OutputAdapter, Floats]:
    """Reads the outputs for `rows`. The table must have those that are `needed`."""
    samples = cohort.samples
    file, tasks = (model.predictions or Path()).expanduser(), task_names(samples)
    origin = FORMATS[source.format].complete(source)
    keys = [model.path_column] if model.path_column else [*PATH_COLUMNS]
    keys += [] if model.path_column else FIELD.findall(origin.path_template or "")
    is_metadata = [file.resolve()] == [Path(source.root or "", t).resolve() for t in source.tables]
    file_settings = source if is_metadata else model
    head, *others = model.ensemble or [model.head or []]
    table = read_metadata(file, [*keys, *head], file_settings.encoding, file_settings.sheet)
    with errors_about(file):
        if source.is_table_alone:
            key, lines = "", pd.Series(table.index, row_names(table))[rows["path"]]
        else:
            key = model.path_column or _path_column(table, keys)
            identifiers = samples["sample_id" if fold(key) == "sample_id" else "path"]
            lines = _lines_of(column(table, key), identifiers, rows, needed)
        # The dataset's own columns hold no scores.
        used = [key, *_columns_of(origin)] if is_metadata else [key, origin.columns.label or ""]
        used += LABEL_COLUMNS
        # A column without a digit holds none either. "95%" is no number, but may be a score.
        used += [name for name, cells in table.items() if not cells.str.contains(r"\d").any()]
        candidates = [name for name in table.columns if name and fold(name) not in map(fold, used)]
        classes = cohort.outputs
        names = head or (_task_columns if tasks else _score_columns)(candidates, classes)
        lone_logit = model.output == "logits" and len(names) == 1 and len(candidates) > 1
        if lone_logit and not (model.multi_label or tasks):
            raise AuditError(
                f"If {names[0]!r} has a sigmoid of its own, set `multi_label: true`. If it shares "
                "a softmax, name a column for each class as `head`."
            )
        cells = (column(table, name).reindex(lines) for name in chain(names, *others))
        scores = [score_cells(own, model.output, needed) for own in cells]
    # The members of an ensemble have their own names, so a head names them by position.
    chosen = list(map(str, range(len(names)))) if others else names if tasks else model.head
    output_spec = OutputSpec(output=model.output, head=chosen)
    adapter = OutputAdapter(
        model.name, output_spec, names, classes, bool(tasks), source.class_of, others=others
    )
    return adapter, np.column_stack(scores)


def listed_probabilities(
    model: Definition, samples: pd.DataFrame, rows: pd.DataFrame, source: Source
) -> Floats:
    """Returns the probabilities of `rows`, from a table that the review has verified."""
    adapter, outputs = listed_outputs(model, Cohort(samples), rows, source)
    adapter.require_as_declared(outputs)
    return adapter.probabilities(outputs)


def table_classifier(model: Definition, cohort: Cohort, source: Source) -> Classifier:
    """Reads and verifies the scores of the test images, and of those that have a known score."""
    known = known_rows(model, cohort.samples)
    rows = np.union1d(cohort.test_rows, known)
    needed = np.isin(rows, [*tested(cohort.samples).index, *known])
    adapter, outputs = listed_outputs(model, cohort, cohort.samples.iloc[rows], source, needed)
    is_scored = ~np.isnan(outputs).any(axis=1)
    return Classifier.verify(model, adapter, outputs[is_scored], rows[is_scored], cohort)


def _columns_of(origin: Origin) -> list[str]:
    attributes = (attribute.column for attribute in origin.attributes.values())
    return list(filter(None, [*origin.columns.names, *origin.tasks.values(), *attributes]))


def _task_columns(candidates: list[str], tasks: list[str]) -> list[str]:
    if not (order := columns_by_name(tasks, candidates)):
        raise AuditError(
            f"Which of {listing(candidates)} has the scores of which task? As `head`, name one for "
            f"each of {listing(tasks)}, in their order."
        )
    return [candidates[index] for index in order]


def _path_column(table: pd.DataFrame, names: list[str]) -> str:
    if present := [name for name in names if has_column(table, name)]:
        return present[0]
    raise AuditError(f"Which of {listing(table.columns)} names the image? Set `path_column`.")


def _score_columns(candidates: list[str], classes: list[str]) -> list[str]:
    numbered, folded = [f"p_{label}" for label in range(len(classes))], set(map(fold, candidates))
    for names in (numbered, classes):
        if folded >= set(map(fold, names)) and f"p_{len(classes)}" not in folded:
            return names
    if order := columns_by_name(classes, candidates):
        return [candidates[index] for index in order]
    if not candidates:
        raise AuditError("The table has labels, and no column of scores. Add the model's scores.")
    if len(candidates) == 1 and not re.fullmatch(
        rf"p_0|{re.escape(fold(classes[0]))}", fold(candidates[0])
    ):
        return candidates
    raise AuditError(
        f"Which of {listing(candidates)} has the scores? As `head`, name the column for the "
        "second of two classes, or one for each class."
    )


def _lines_of(
    paths: pd.Series, identifiers: pd.Series, rows: pd.DataFrame, needed: Mask | bool
) -> pd.Series:
    positions = pd.Series(positions_of(paths, identifiers, names_suffice=False), paths.index)
    if (positions < 0).all() and (positions_of(paths, identifiers, names_suffice=True) >= 0).any():
        raise AuditError(
            f"Its paths, such as {listing(paths, 1)}, lie in other folders than the images, such "
            f"as {listing(identifiers, 1)}, and other images may have the same names. If they are "
            "the same images, write the dataset's paths into the table, or the file names alone."
        )
    wanted = positions[positions.isin(rows.index)]
    if (twice := wanted.duplicated(keep=False)).any():
        raise AuditError(
            f"{places(paths[wanted.index[twice]])}: an image has several rows. Keep one."
        )
    if len(absent := rows.index[~rows.index.isin(wanted) & needed]):
        raise IncompleteError(
            f"The table has no row for {len(absent):,} of the {len(rows):,} test images, such as "
            f"{listing(identifiers[absent], 2)}; it has {listing(paths, 2)}. Add them, or leave "
            "them out with dataset.filters."
        )
    return pd.Series(wanted.index, wanted).reindex(rows.index, fill_value=-1)


def score_cells(cells: pd.Series, output: Output | None, needed: Mask | bool = True) -> pd.Series:
    """Reads a column of scores. One that is not `needed` may be NaN. Floats keep their type."""
    values = cells
    if not is_float_dtype(cells):
        # No score has a thousands separator, so a comma is a decimal separator.
        texts = cells.astype("str").str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
        numbers = cells if is_numeric_dtype(cells) else texts
        # Before pandas 3.1, `to_numeric` may round a score to below an equal threshold.
        values = numbers.where(pd.to_numeric(numbers, "coerce").notna()).astype(float)
    values = pd.Series(values.to_numpy(na_value=np.nan), cells.index)
    if len(absent := cells[~np.isfinite(values) & needed]):
        raise AuditError(f"{places(absent)}: there is no score. Write a number, or drop the row.")
    # If many scores lie outside [0, 1], the declared `output` is wrong, and not the cells.
    is_score = np.isfinite(values) & (output == "logits" or values.between(0, 1 + 1e-6))
    values = values.where(is_score | needed)
    outside = ~is_score & needed
    if 0 < outside.sum() <= MAX_TYPO_SHARE * values.count():
        raise AuditError(f"{places(cells[outside])}: a probability is from 0 to 1. Correct it.")
    return values
