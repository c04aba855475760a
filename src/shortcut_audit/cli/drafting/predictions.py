"""Drafts a study from a table of predictions."""

import re

import pandas as pd

from shortcut_audit.cli.drafting.columns import (
    ATTRIBUTES,
    BOOKKEEPING,
    DECISION,
    LABEL,
    SCORE,
    is_called,
    named_columns,
    table_settings,
)
from shortcut_audit.cli.drafting.inputs import Inputs, Section
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.data.metadata.cells import natural
from shortcut_audit.data.tables.columns import column, columns_by_name
from shortcut_audit.data.tables.reading import read_metadata

# A column of numbers may have a few other cells, such as `NA`.
MIN_NUMERIC_SHARE = 0.9
# The sum of rounded probabilities may miss 1 by this much.
ROUNDING = 0.05
CURE = (
    "The scores must be those of the second of two classes, or one column for each class. Name "
    "such columns with --scores, or add them to the table."
)


class Predictions:
    """A table of predictions, and those of its columns that may be `scores`, as numbers."""

    def __init__(self, inputs: Inputs) -> None:
        assert inputs.predictions
        self.file, self.inputs = inputs.predictions, inputs
        self.table = table = named_columns(read_metadata(self.file))
        numbers = table.apply(lambda cells: pd.to_numeric(cells.str.replace(",", "."), "coerce"))
        is_numeric = numbers.count() >= MIN_NUMERIC_SHARE * (table != "").sum()
        fractions = numbers.columns[is_numeric & (numbers.fillna(0) % 1).any()]
        usable = [name for name in fractions if not is_called(name, BOOKKEEPING)]
        names = (
            [column(table, name).name for name in inputs.scores or []]
            or [name for name in usable if is_called(name, SCORE)]
            or [name for name in usable if _are_probabilities(numbers[name])]
        )
        if not names:
            raise AuditError(
                f"None of the columns {listing(table.columns)} looks like a model's scores. {CURE} "
                "Divide percentages by 100. If this is the table of a folder of images, name the "
                "folder, and the table with --table."
            )
        self.scores = numbers[names].astype(float)

    def dataset(self) -> Section:
        """Returns the dataset of a table that has the labels and attributes beside the scores."""
        own = [name for name in self.table if name in self.scores or is_called(name, SCORE)]
        table = self.table.drop(columns=set(own) - {self.inputs.label})
        if not (settings := table_settings(table, self.inputs.label, list(self.scores))):
            raise AuditError(
                f"None of the columns {listing(table.columns)} looks like the true labels. Name "
                "their column with --label, or name the folder of images too."
            )
        classes = table.get(settings["columns"].get("label"), pd.Series("", table.index))
        settings["attributes"] = {
            key: name
            for key, name in settings["attributes"].items()
            if key in ATTRIBUTES or not _follows_from(table[name], self.scores, classes)
        }
        location = {"root": str(self.file.parent), "metadata": self.file.name}
        return {"format": "table", **location, **settings}

    def entry(self, dataset: Section) -> tuple[Section, bool]:
        """Returns the model's entry, and whether its columns are named after the classes."""
        names = list(dataset.get("tasks") or dataset.get("classes") or [])
        head = list(self.scores)
        if order := names and columns_by_name(names, head):
            head = [head[place] for place in order]
        elif not self.inputs.scores:
            head = [name for name in head if _are_probabilities(self.scores[name])] or head
            head = sorted(head, key=natural) if _are_numbered(head) else head
        # Numbers in the names of columns may be ranks as well as classes.
        if names and not self.inputs.scores and (not order or names[0].isdecimal()):
            self._require_class_scores(self.scores[head], names, dataset)
        label = dataset.get("columns", {}).get("label")
        is_own_label = self.file.name == dataset.get("metadata") and label in self.table
        if is_own_label and not self.inputs.label and self._is_decision(label, self.scores[head]):
            raise AuditError(
                f"{label!r} follows from the scores without one mistake, so it may be the model's "
                "own decision. Name the column of true labels with --label."
            )
        output = "probabilities" if _are_probabilities(self.scores[head].stack()) else "logits"
        entry = {"name": "model", "predictions": str(self.file), "head": head, "output": output}
        names_the_second = (len(head), len(names)) == (1, 2) and columns_by_name(names[1:], head)
        return entry, bool(order or names_the_second)

    def _require_class_scores(
        self, scores: pd.DataFrame, names: list[str], dataset: Section
    ) -> None:
        """Refuses scores of the likeliest class, of the first class, or of several models."""
        head, first = list(scores), scores.iloc[:, 0].dropna()
        are_probabilities = _are_probabilities(scores.stack())
        if len(head) == 1:
            words = f"{DECISION}|^index|^idx" if are_probabilities else f"{DECISION}|index|{LABEL}"
            label = dataset.get("columns", {}).get("label")
            others = [name for name in self.table if name != label and name not in self.scores]
            answers = [n for n in others if is_called(n, words) and self.table[n].nunique() == 2]
            is_top = first.min() >= (1 / len(names) if are_probabilities else 0) or not all(
                self._is_decision(name, scores) for name in answers
            )
        else:
            is_top = not dataset.get("tasks") and first.ge(scores.max(axis=1).dropna()).all()
        if is_top or any(is_called(name, "top|max|best|true|correct") for name in head):
            raise AuditError(
                f"{head[0]!r} seems to be the confidence in the predicted class, whichever that "
                f"is. {CURE}"
            )
        if len(head) == 1:
            is_first = re.search(r"(?<!\d)0$", head[0]) or columns_by_name(names[:1], head)
            fits = len(names) == 2 and (not is_first or head == names[:1])
        else:
            is_softmax = scores.dropna().sum(axis=1).sub(1).abs().max() < ROUNDING
            fits = len(head) == len(names) and (is_softmax or _are_numbered(head))
        if not fits:
            raise AuditError(
                f"{self.file} has the scores {listing(head)}, and the classes or tasks are "
                f"{listing(names)}. {CURE}"
            )

    def _is_decision(self, name: str, scores: pd.DataFrame) -> bool:
        return _follows_from(self.table[name], scores, pd.Series("", scores.index))


def _follows_from(cells: pd.Series, scores: pd.DataFrame, classes: pd.Series) -> bool:
    """Whether a column is the model's own doing, as its decision or `correct` is.

    Within each class, such a column changes at one threshold, or with the likeliest class.
    """
    if cells.groupby(classes).nunique().max() == 1:
        return False  # It follows from the label, and may be a confounder.
    # Rounded scores may tie across the threshold.
    ranked = cells[scores.iloc[:, -1][cells.sort_values().index].sort_values(kind="stable").index]
    changes = ranked.groupby(classes).agg(lambda own: (own != own.shift()).sum() - own.nunique())
    likeliest = scores.fillna(0).idxmax(axis=1)
    return changes.max() == 0 or cells.groupby([classes, likeliest]).nunique().max() == 1


def _are_numbered(names: list[str]) -> bool:
    return len({re.sub(r"\d+", "", name) for name in names}) == 1


def _are_probabilities(values: pd.Series) -> bool:
    return values.dropna().between(0, 1 + 1e-6).all()
