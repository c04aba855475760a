"""The samples that a model is audited on, with all that is known about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.findings import findings_table
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.tasks import Task, with_complement
from shortcut_audit.data.appearance import Appearance
from shortcut_audit.data.config.dataset import FACTS, TASK
from shortcut_audit.data.duplicates import NO_DUPLICATES
from shortcut_audit.data.images.headers import BURNT_IN
from shortcut_audit.data.levels import Kind, Reading, reading_of
from shortcut_audit.data.samples import attribute, each_task, task_names, tasks_of
from shortcut_audit.data.splits import attribute_names, tied_groups
from shortcut_audit.data.units import Units, unit_columns

# An attribute from Python that is named like a column of the samples gets this prefix there.
ATTRIBUTE = "attribute:"
NO_PIXELS = np.empty(0, np.uint8)


@dataclass(frozen=True, eq=False)
class Cohort:
    """A study loads its cohort from its files, and data/frames.py makes one from Python's tables.

    A sample's row is its position: the index of `samples`, and its place in `images`.
    """

    samples: pd.DataFrame
    # Empty where the samples are texts, or rows of a table.
    images: NDArray[np.uint8] = field(default_factory=NO_PIXELS.copy)
    # Where the disease can be seen, as N x 1 x H x W from 0 to 255. Empty where that is unknown.
    masks: NDArray[np.uint8] = field(default_factory=NO_PIXELS.copy, kw_only=True)
    duplicates: pd.DataFrame = field(default_factory=NO_DUPLICATES.copy)
    # The findings about the data, which hold for every model.
    findings: pd.DataFrame = field(default_factory=partial(findings_table, ()))
    # The attributes whose numbers are codes.
    categorical: Sequence[str] = ()
    # From Python: each task's classes, of which the labels may lack some, and the patients' names.
    classes: Sequence[tuple[str, ...]] = ()
    group_names: pd.Series | None = None
    # Many tasks share the work of dividing an attribute.
    _readings: dict[str, Reading] = field(default_factory=dict, init=False)
    _finer: dict[str, list[tuple[Kind, pd.Categorical]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def tasks(self) -> list[Task]:
        """The tasks, without a threshold. One label is one task, whose name is None."""
        if not self.classes:
            return tasks_of(self.samples, None)
        named = zip(self.classes, each_task(self.samples), strict=True)
        return [Task(classes, name=name) for classes, name in named]

    @property
    def has_tasks(self) -> bool:
        return self.tasks[0].name is not None

    @property
    def outputs(self) -> list[str]:
        """What a model has to score: each task, or else each class."""
        return task_names(self.samples) or list(self.tasks[0].classes)

    def labels(self, task: Task) -> Integers:
        """Returns each sample's class, and -1 where it has no label."""
        column = TASK + task.name if task.name else "label"
        return self.samples[column].to_numpy(np.intp, na_value=-1)

    def task_scores(self, scores: Floats, task: Task) -> Floats:
        """Picks the probabilities of one task's classes from a model's scores for the `outputs`."""
        return with_complement(scores[:, self.outputs.index(task.name)]) if task.name else scores

    def rows_of(self, table: pd.DataFrame) -> Integers:
        """Finds the rows of the samples that a table names by their `sample_id`."""
        return self._ids.get_indexer(table["sample_id"])

    @cached_property
    def attributes(self) -> pd.DataFrame:
        columns = self.samples[attribute_names(self.samples)]
        return columns.rename(columns=lambda name: name.removeprefix(ATTRIBUTE))

    @property
    def facts(self) -> list[str]:
        """The attributes that the files themselves have given."""
        return [name for name in FACTS if name in self.samples]

    @cached_property
    def test_rows(self) -> Integers:
        return np.flatnonzero(self.samples["split"] == "test")

    @cached_property
    def is_showable(self) -> Mask:
        """Marks the images that a page may show, since none declares burnt-in text."""
        return ~self.samples.get(BURNT_IN, pd.Series(False, self.samples.index)).to_numpy(bool)

    @cached_property
    def units(self) -> Units:
        return Units.of(self.samples, self.samples["split"], self.tasks[0].classes)

    @cached_property
    def by_unit(self) -> "Cohort":
        """The same rows, in which each unit's first image stands for it and no other is used."""
        if not self.units.aggregate:
            return self
        samples = self.units.samples(self.samples, self.tasks)
        samples["split"] = samples["split"].where(self.units.is_first, "unused")
        classes = [task.classes for task in self.tasks]
        return replace(self, samples=samples.drop(columns=unit_columns(samples)), classes=classes)

    @cached_property
    def appearance(self) -> Appearance:
        """How the test images look."""
        return Appearance.of(self.images, self.test_rows)

    def attribute(self, name: str) -> pd.Series:
        return self.attributes[name] if name in self.attributes else attribute(self.samples, name)

    def levels(self, name: str) -> pd.Categorical:
        """Returns each sample's level of an attribute."""
        return self._reading(name).levels

    def finer_levels(self, name: str) -> list[tuple[Kind, pd.Categorical]]:
        """Returns the further ways to divide an attribute that holds numbers or dates."""
        if name not in self._finer:
            self._finer[name] = list(self._reading(name).finer(self.samples["group_id"]))
        return self._finer[name]

    def _reading(self, name: str) -> Reading:
        if name not in self._readings:
            values, groups = self.attribute(name), self.samples["group_id"]
            self._readings[name] = reading_of(values, groups, name in self.categorical)
        return self._readings[name]

    @cached_property
    def patients(self) -> pd.Series:
        """Each sample's patient or lesion, which is missing where none was named."""
        if self.group_names is not None:
            return self.group_names
        # With this many texts, `isin` would take ten times as long.
        return self.samples["group_id"].mask(self._ids.get_indexer(self.samples["group_id"]) >= 0)

    @cached_property
    def groups(self) -> pd.Series:
        """The independent cases: patients, joined where they share an image.

        Images of different patients can be alike, so a near copy joins only unnamed ones.
        """
        pairs, is_unnamed = self.duplicates, self.patients.isna().to_numpy()
        ends = (self._ids.get_indexer(pairs[end]) for end in ("sample_id", "other_id"))
        are_unnamed = np.logical_and(*(is_unnamed[rows] for rows in ends))
        return tied_groups(self.samples, pairs[(pairs["kind"] == "exact") | are_unnamed])

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.samples["sample_id"])
