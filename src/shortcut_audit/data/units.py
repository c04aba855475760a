"""The units that decisions are made for, such as exams, each of which has one or more images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.limits import is_healthy, is_second_positive
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.wording import count
from shortcut_audit.data.config.dataset import TASK, UNIT, Aggregate
from shortcut_audit.data.levels import as_text, reading_of
from shortcut_audit.data.samples import for_task
from shortcut_audit.data.splits import attribute_names

# A unit has this level where its images have different ones.
SEVERAL = "(several)"
# The highest probability of one of two classes goes with the lowest of the other.
COMPLEMENTS = {"max": "min", "min": "max"}


def unit_ids(parts: Sequence[pd.Series], patients: pd.Series) -> pd.Series:
    """Names each image's unit by all of its `parts`. A unit must lie within one patient."""
    first, *others = (own.astype("str") for own in parts)
    ids = first.str.cat(others, sep="/") if others else first
    if blanks := ids.isna().sum():
        raise AuditError(f"A column of `unit` is blank for {count(blanks, 'image')}. Fill it in.")
    counts = patients.groupby(ids).nunique(dropna=False)
    if len(shared := counts.index[counts > 1]):
        raise AuditError(
            f"The unit {listing(shared, 3)} has images of several groups. If different patients "
            "use the same names, list the group's column in `unit` too. Otherwise name a group "
            "that holds whole units."
        )
    return ids


def absent_class(classes: Sequence[str]) -> int | None:
    """Finds the class without a finding. Two names in their sorted order may only be sorted."""
    if healthy := [label for label, name in enumerate(classes) if is_healthy(name)]:
        return healthy[0]
    is_ordered = is_second_positive(classes) or list(classes) != sorted(classes)
    return 0 if len(classes) == 2 and is_ordered else None


def unit_columns(table: pd.DataFrame) -> list[str]:
    """Lists the table's column of units, if it has one."""
    return [name for name in table if str(name).startswith(UNIT)]


@dataclass(frozen=True, eq=False)
class Units:
    """Without an `aggregate`, each image is a unit. Images are addressed by position."""

    # For each image, the first image of its unit. That one stands for the unit.
    firsts: Integers
    aggregate: Aggregate | None = None
    ids: pd.Series = field(default_factory=pd.Series)
    classes: Sequence[str] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, within: Any = 0, classes: Sequence[str] = ()) -> "Units":
        """A unit holds only images with one value of `within`, such as a split or a period."""
        positions = pd.Series(np.arange(len(table)), table.index)
        if not (names := unit_columns(table)):
            return cls(positions.to_numpy())
        keys = [table[names[0]], pd.Series(within, table.index)]
        firsts = positions.groupby(keys).transform("first")
        aggregate = cast(Aggregate, names[0].removeprefix(UNIT))
        return cls(firsts.to_numpy(np.intp), aggregate, table[names[0]], classes)

    @cached_property
    def is_first(self) -> Mask:
        return self.firsts == np.arange(len(self.firsts))

    def among(self, rows: Integers) -> "Units":
        """Returns the units of some images, addressed by their positions in `rows`."""
        _, firsts, numbers = np.unique(self.firsts[rows], return_index=True, return_inverse=True)
        return Units(firsts[numbers], self.aggregate, classes=self.classes)

    def images_of(self, firsts: Integers) -> Integers:
        """Lists all images of these units, with the units in the order given."""
        places = pd.Index(firsts).get_indexer(self.firsts)
        return np.flatnonzero(places >= 0)[np.argsort(places[places >= 0], kind="stable")]

    def scores(self, probabilities: Floats, has_tasks: bool = False) -> Floats:
        """Gives each image the probabilities of its unit. Images without any do not count."""
        if not self.aggregate:
            return probabilities
        grouped = pd.DataFrame(probabilities).groupby(self.firsts)
        combined = grouped.transform(self._function).to_numpy(copy=True)
        if has_tasks:
            return combined
        if combined.shape[1] > 2:
            return combined / combined.sum(axis=1, keepdims=True)
        combined[:, 0] = grouped[0].transform(COMPLEMENTS.get(self._function, self._function))
        return combined

    @property
    def _function(self) -> str:
        """Of two classes the second is combined, but `aggregate` speaks of the finding."""
        function = str(self.aggregate)
        if len(self.classes) != 2 or function not in COMPLEMENTS:
            return function
        if (absent := absent_class(self.classes)) is None:
            raise AuditError(
                f"It is unclear whether the {function} is to be taken of {self.classes[0]!r} or of "
                f"{self.classes[1]!r}. Call the class without the finding normal, or use 0 and 1."
            )
        return COMPLEMENTS[function] if absent else function

    def deciding(self, scores: Floats) -> Integers:
        """Finds for each image the one of its unit whose score lies nearest to the unit's."""
        distances = np.abs(scores - self.scores(scores[:, None], has_tasks=True)[:, 0])
        grouped = pd.Series(np.nan_to_num(distances, nan=np.inf)).groupby(self.firsts)
        return grouped.transform("idxmin").to_numpy(np.intp)

    def labels(self, labels: Integers, task: Task) -> Integers:
        """Gives each image its unit's class: a finding outweighs its absence, and a blank."""
        if not self.aggregate:
            return labels
        known = pd.Series(labels).where(labels >= 0)
        findings = known.mask(known == absent_class(task.classes)).groupby(self.firsts)
        if (is_torn := findings.transform("nunique").to_numpy() > 1).any():
            raise AuditError(
                f"The images of the unit {listing(self.ids[is_torn].unique(), 3)} have different "
                "classes, neither of which is named as healthy. Give them all the unit's class."
            )
        fallback = known.groupby(self.firsts).transform("first").fillna(-1)
        return findings.transform("first").fillna(fallback).to_numpy(np.intp)

    def attribute(self, values: pd.Series) -> pd.Series:
        """Gives each image its unit's value. Of numbers or dates that differ, the first counts."""
        if not self.aggregate:
            return values
        texts = as_text(values)
        grouped, groups = texts.groupby(self.firsts), pd.Series(self.firsts, values.index)
        is_mixed = grouped.transform("nunique") > 1
        if is_mixed.any() and reading_of(values, groups).amounts is None:
            return grouped.transform("first").mask(is_mixed, SEVERAL)
        return values.mask(texts.isna()).groupby(self.firsts).transform("first")

    def samples(self, samples: pd.DataFrame, tasks: Sequence[Task]) -> pd.DataFrame:
        """Gives each of the samples the labels and the attributes of its unit."""
        if not self.aggregate:
            return samples
        columns = {name: self.attribute(samples[name]) for name in attribute_names(samples)}
        for task in reversed(tasks):  # The first task is also the label.
            own = for_task(samples, task.name)["label"].to_numpy(np.intp, na_value=-1)
            labels = pd.Series(self.labels(own, task), samples.index, "Int64")
            column = TASK + task.name if task.name else "label"
            columns["label"] = columns[column] = labels.mask(labels < 0)
            columns["class_name"] = labels.map(dict(enumerate(task.classes))).astype("str")
        return samples.assign(**columns)
