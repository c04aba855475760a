"""Reads each task's predictions from a user's data frame, with an error for each mistake."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from shortcut_audit.audits.review.evaluation import EvaluationSet, Target
from shortcut_audit.audits.review.review import Predictions
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.limits import Requirements
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tasks import SUM_TOLERANCE, Task, with_complement
from shortcut_audit.core.text import value_key
from shortcut_audit.data.leaks import among
from shortcut_audit.data.levels import as_text, levels_of, narrow_bins
from shortcut_audit.data.metadata.cells import natural
from shortcut_audit.data.metadata.labels import MISSING_WORDS
from shortcut_audit.data.samples import spelled_as_in
from shortcut_audit.data.tables.columns import columns_by_name, keys_of


@dataclass(frozen=True)
class TaskSpec:
    """One task, as the caller names it."""

    label: Hashable
    scores: list[Hashable]
    threshold: float | None
    name: str | None


def task_specs(label: Any, scores: Any, threshold: Any) -> list[TaskSpec]:
    """A list of labels makes several tasks."""
    for name, argument in (("label", label), ("scores", scores)):
        if is_list_like(argument) and any(
            isinstance(item, float | np.floating) for item in list(argument)
        ):
            raise AuditError(f"`{name}` takes the names of columns. Put the values into the frame.")
    if not is_list_like(label):
        return [TaskSpec(label, as_list(scores), _threshold(threshold, label), None)]
    labels, columns = list(label), as_list(scores)
    if isinstance(threshold, Mapping | pd.Series):
        if unknown := [name for name in dict(threshold) if name not in labels]:
            raise AuditError(f"`threshold` names {listing(unknown)}. Use {listing(labels)}.")
        threshold = [threshold.get(name) for name in labels]
    thresholds = list(threshold) if is_list_like(threshold) else [threshold] * len(labels)
    for name, argument in (("scores", columns), ("threshold", thresholds)):
        if len(argument) != len(labels) or not labels:
            raise AuditError(
                f"`label` has a length of {len(labels):,} ({listing(labels, 4)}), and `{name}` of "
                f"{len(argument):,} ({listing(argument, 4)}). Give one for each label column."
            )
    if len(set(labels)) < len(labels):
        raise AuditError(
            f"`label` has {listing(labels, 4)}. It names columns of the frame, each of them once."
        )
    return [
        TaskSpec(name, as_list(score_columns), _threshold(point, name), str(name))
        for name, score_columns, point in zip(labels, columns, thresholds, strict=True)
    ]


def as_list(value: Any) -> list[Any]:
    return list(value) if is_list_like(value) else [] if value is None else [value]


@dataclass(frozen=True)
class Frame:
    table: pd.DataFrame
    attributes: Sequence[Hashable]
    group: Hashable | None
    classes: list[Any]
    requirements: Requirements
    training: pd.DataFrame | None
    seed: int

    def __post_init__(self) -> None:
        for name, table in (("frame", self.table), ("training", self.training)):
            if not isinstance(table, pd.DataFrame) and (name == "frame" or table is not None):
                raise AuditError(
                    f"`{name}` is a {type(table).__name__}. Make a pandas DataFrame of it first."
                )
        if is_list_like(self.group) or not all(isinstance(n, Hashable) for n in self.attributes):
            raise AuditError(
                "`group` is the name of one column, and `attributes` a list of such names. Put the "
                "values into the frame."
            )

    def tasks(self, specs: Sequence[TaskSpec]) -> Iterator[Predictions]:
        """All columns are checked before the first task is reviewed."""
        for spec in specs:
            if shared := {spec.label, *spec.scores} & {*self.attributes, self.group}:
                raise AuditError(
                    f"The column {listing(shared)} is a label or a score, and also the group or an "
                    "attribute. Give each column one role."
                )
        parsed = [(spec, *self._read(spec)) for spec in specs]
        self.requirements.require_known(
            [Task(tuple(classes), name=spec.name) for spec, classes, _, _ in parsed]
        )
        for spec, classes, labels, probabilities in parsed:
            known = labels >= 0
            levels, narrow = (
                {name: values[known].remove_unused_categories() for name, values in divided.items()}
                for divided in (self.levels, self._narrow)
            )
            targets = [Target(t.attribute, t.level, t.members[known]) for t in self._targets]
            groups, index = pd.factorize(self.groups[known], sort=True)[0], self.table.index[known]
            cases = EvaluationSet(
                classes, labels[known], groups, index, self.seed, levels, targets, narrow
            )
            task = Task(tuple(classes), spec.threshold, spec.name)
            leaked = None if self._leaked is None else self._leaked[known]
            yield Predictions(task, cases, probabilities, leaked=leaked)

    def _read(self, spec: TaskSpec) -> tuple[list[str], Integers, Floats]:
        """The classes, each row's class or -1, and the probabilities of the labelled rows."""
        cells = _column(self.table, spec.label)
        if spec.label in spec.scores or not spec.scores:
            raise AuditError(f"`scores` must name the model's scores for {spec.label!r}.")
        texts = as_text(cells)
        classes = self._classes(cells, texts, spec)
        labels = pd.Index(map(value_key, classes)).get_indexer(keys_of(texts))
        return classes, labels, self.probabilities(spec, classes, labels >= 0)

    def probabilities(
        self, spec: TaskSpec, classes: list[str], rows: np.ndarray | slice = slice(None)
    ) -> Floats:
        columns = [_column(self.table, name) for name in spec.scores]
        scores = np.column_stack([_probabilities(column.iloc[rows]) for column in columns])
        if len(columns) == 1:
            return with_complement(scores[:, 0])
        if spec.threshold is not None and len(classes) > 2:
            raise AuditError(
                f"A threshold separates two classes, and {spec.label!r} has more. "
                "Remove `threshold`."
            )
        if np.abs((sums := scores.sum(axis=1)) - 1).max() > SUM_TOLERANCE:
            raise AuditError(
                f"The columns {listing(spec.scores)} add up to between {sums.min():.3g} and "
                f"{sums.max():.3g}, and not to 1. Apply a softmax. For a multi-label model, give "
                "`label` as a list with a column for each."
            )
        order = None if self.classes else columns_by_name(classes, list(map(str, spec.scores)))
        return scores[:, order] if order else scores

    def _classes(self, cells: pd.Series, texts: pd.Series, spec: TaskSpec) -> list[str]:
        present, count = sorted(texts.dropna().unique(), key=_order), max(len(spec.scores), 2)
        opening = f"The column {spec.label!r} has the labels {listing(present, 8)}"
        if len(present) < 2:
            raise AuditError(
                f"{opening}, and an audit needs two classes or more. Add rows of another class."
            )
        classes = present
        if self.classes:
            classes = as_text(pd.Series(list(self.classes), dtype=object)).tolist()
        elif isinstance(cells.dtype, pd.CategoricalDtype):
            kept = cells if len(present) < count else cells.cat.remove_unused_categories()
            classes = as_text(pd.Series(kept.cat.categories)).tolist()
        elif set(present) <= set(numbered := [str(label) for label in range(count)]):
            classes = numbered
        elif words := [label for label in present if value_key(label) in MISSING_WORDS]:
            raise AuditError(f"{opening}. If {words[0]!r} is not a class, make it NaN.")
        if not set(map(value_key, present)) <= set(map(value_key, classes)):
            raise AuditError(f"{opening}, and `classes` is {listing(classes)}. List them all.")
        if len(classes) != count:
            raise AuditError(
                f"{opening}, and the scores are for {count} classes. Give a score for each class "
                "with their order in `classes`, or set the labels that are not classes to NaN."
            )
        return classes

    @cached_property
    def groups(self) -> Integers:
        """Numbers the groups by name, as a study does. A row without a group forms its own."""
        alone = np.arange(len(self.table))
        if self.group is None:
            return alone
        codes, names = pd.factorize(_column(self.table, self.group).replace("", None))
        ranks = np.r_[names.astype("str").argsort().argsort(), -1]
        return np.where(codes < 0, len(alone) + alone, ranks[codes])

    @cached_property
    def levels(self) -> dict[str, pd.Categorical]:
        groups = pd.Series(self.groups)
        return {str(n): levels_of(_column(self.table, n), groups) for n in self.attributes}

    @cached_property
    def _narrow(self) -> dict[str, pd.Categorical]:
        bins = {str(name): narrow_bins(_column(self.table, name)) for name in self.attributes}
        return {name: levels for name, levels in bins.items() if levels is not None}

    @cached_property
    def _targets(self) -> list[Target]:
        targets = []
        spelled = {str(name): name for name in self.table.columns}
        for name, values in self.requirements.target.items():
            texts = as_text(_column(self.table, spelled.get(name, name))).rename(name)
            for value in spelled_as_in(texts, values):
                targets.append(Target(name, value, texts.isin([value]).to_numpy()))
        return targets

    @cached_property
    def _leaked(self) -> np.ndarray | None:
        if self.training is None:
            return None
        if self.group is None:
            raise AuditError("Leakage is found by patient. With `training`, name the `group` too.")
        tested, trained = (as_text(_column(t, self.group)) for t in (self.table, self.training))
        return among(tested, trained)


def _column(table: pd.DataFrame, name: Any) -> pd.Series:
    names = [str(column) for column in table.columns]
    if not isinstance(name, Hashable) or name not in table.columns:
        raise AuditError(
            f"The frame has no column {str(name)[:80]!r}.{suggestion(str(name), names)} Name one "
            f"of {listing(names, 40)}."
        )
    if isinstance(column := table[name], pd.DataFrame):
        raise AuditError(f"The frame has several columns called {name!r}. Rename all but one.")
    return column


def _probabilities(column: pd.Series) -> Floats:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~np.isfinite(values)).any():
        raise AuditError(
            f"The column {column.name!r} has no number in {wrong.sum():,} rows (NaN, "
            f"infinite or text), first at the index {listing(column.index[wrong], 1)}. Score "
            "those images, or drop their rows."
        )
    if (outside := (values < 0) | (values > 1 + 1e-6)).any():
        raise AuditError(
            f"The column {column.name!r} runs from {values.min():.3g} to {values.max():.3g}, "
            f"first outside 0 to 1 at the index {listing(column.index[outside], 1)}, so these are "
            "not probabilities. Apply a sigmoid or softmax to logits, or divide percentages by 100."
        )
    return values.clip(max=1)


def _threshold(threshold: Any, label: Any) -> float | None:
    if threshold is None:
        return None
    if not isinstance(threshold, int | float | np.number) or not 0 <= threshold <= 1:
        raise AuditError(f"The threshold for {label!r} is {threshold!r}. Give one from 0 to 1.")
    return float(threshold)


def _order(label: str) -> tuple[float, list[str | int]]:
    return float(label) if re.fullmatch(r"-?\d+(\.\d+)?", label) else np.inf, natural(label)
