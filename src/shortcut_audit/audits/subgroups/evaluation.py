"""The labelled test images of one task, and the ways in which they are divided."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap, ClassMeans, Replicates
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats, Integers, positive_classes
from shortcut_audit.core.predictions import scores_in
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import MOST_CLASSES, Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.levels import BLANK, OTHERS, Kind, as_text
from shortcut_audit.data.samples import spelled_as_in

# A pair of levels with fewer groups is not reported on.
FEWEST_GROUPS_IN_PAIR = 20
# The smallest levels need not be settled, if together they hold at most this share of any class.
MINOR_SHARE = 0.05
# Each level gets estimates for each class that is compared with the rest, and so does each pair of
# levels. This bounds their number, and with it the time and memory of a review.
MOST_CELLS = 20_000
MOST_ATTRIBUTES = 200


@dataclass(frozen=True)
class Partition:
    """Each image's cell. The cells after the last of `keys` count only as other images."""

    codes: Integers
    keys: list[Row]
    # A blank may hide any level, so a level is never compared with a blank cell.
    blank: NDArray[np.bool_]
    kind: Kind = "level"

    @classmethod
    def of(cls, name: str, levels: pd.Categorical, kind: Kind = "level") -> "Partition":
        """Only an attribute's own levels include its blanks and its pooled values."""
        named = [own for own in levels.categories if kind == "level" or own not in (OTHERS, BLANK)]
        keys = [{"attribute": name, "level": level} for level in named]
        return cls(levels.codes.astype(np.intp), keys, np.array(levels.categories == BLANK), kind)

    def __len__(self) -> int:
        return len(self.blank)


@dataclass(frozen=True)
class Target:
    """Where a model will be used."""

    attribute: str
    level: str
    members: NDArray[np.bool_]

    @property
    def partition(self) -> Partition:
        keys = {"attribute": self.attribute, "level": self.level}
        return Partition((~self.members).astype(np.intp), [keys], np.zeros(2, bool), "target")


@dataclass(frozen=True)
class EvaluationSet:
    """Images are addressed by position. `index` has their rows in the table they came from."""

    classes: Sequence[str]
    labels: Integers
    groups: Integers
    index: pd.Index
    seed: int
    levels: Mapping[str, pd.Categorical] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    # The further ways to divide each attribute that holds numbers or dates.
    finer: Mapping[str, Sequence[tuple[Kind, pd.Categorical]]] = field(default_factory=dict)
    # The attributes that the files have given, and that nobody has asked to have settled.
    facts: Sequence[str] = ()
    # How many images each one stands for, which is 1 or more.
    weights: Floats | float = 1

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        task: Task,
        seed: int,
        attributes: Sequence[str] | None = None,
        targets: Sequence[tuple[str, Sequence[str]]] = (),
        labels: Integers | None = None,
    ) -> "EvaluationSet":
        """Builds the set of a task, with the named attributes or else all.

        Other `labels` may stand in for the task's own. A sample whose label is -1 is left out.
        """
        labels = cohort.labels(task) if labels is None else labels
        rows = np.flatnonzero((labels >= 0) & (cohort.samples["split"] == "test"))
        levels, finer, members_of = {}, {}, {}
        for name in cohort.attributes if attributes is None else attributes:
            levels[name] = cohort.levels(name)[rows].remove_unused_categories()
            finer[name] = [(kind, own[rows]) for kind, own in cohort.finer_levels(name)]
        for name, values in targets:
            texts = as_text(cohort.attribute(name)).rename(name)
            for value in spelled_as_in(texts, list(values)):
                members_of[name, value] = texts.isin([value]).to_numpy()[rows]
        groups = pd.factorize(cohort.groups.iloc[rows], sort=True)[0]
        target_sets = [Target(*key, members) for key, members in members_of.items()]
        images = task.classes, labels[rows], groups, pd.Index(rows), seed
        facts = [name for name in cohort.facts if name in levels]
        return cls(*images, levels, target_sets, finer, facts)

    def __post_init__(self) -> None:
        sizes = {name: len(levels.categories) for name, levels in self.levels.items()}
        if len(self.classes) > MOST_CLASSES or len(sizes) > MOST_ATTRIBUTES:
            raise AuditError(
                f"A review takes up to {MOST_CLASSES:,} classes and {MOST_ATTRIBUTES} attributes, "
                f"and there are {len(self.classes):,} and {len(sizes):,}. Name fewer of them."
            )
        if sum(sizes.values()) > self.most_levels:
            name = max(sizes, key=sizes.__getitem__)
            raise AuditError(
                f"With {len(self.classes):,} classes, a review takes up to {self.most_levels:,} "
                f"levels in all, and {name!r} alone has {sizes[name]:,}. Merge its values into "
                "fewer, or leave attributes out."
            )

    @property
    def most_levels(self) -> int:
        return MOST_CELLS // len(positive_classes(len(self.classes)))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.groups, self.seed)

    @cached_property
    def all_rows(self) -> Integers:
        return np.arange(len(self))

    def positions(self, rows: pd.Index | Integers) -> Integers:
        return self.index.get_indexer(rows)

    def groups_in(self, rows: Integers | NDArray[np.bool_]) -> int:
        return len(pd.unique(self.groups[rows]))

    def groups_by(self, cells: Integers, size: int) -> Integers:
        """How many groups have an image in each cell."""
        return self.sizes_by(cells, size)[:, 1].astype(np.intp)

    def sizes_by(self, cells: Integers, size: int) -> Floats:
        """Each cell's images, its groups, and the sum of the squares of its groups' weights."""
        parts, keys = pd.factorize(self.groups * size + cells)
        totals = np.bincount(parts, self.image_weights, len(keys))
        by_group = (np.bincount(keys % size, own, size) for own in (None, totals**2))
        return np.column_stack([np.bincount(cells, minlength=size), *by_group])

    @cached_property
    def image_weights(self) -> Floats:
        return np.ones(len(self)) * self.weights

    def representative(self, members: NDArray[np.bool_] | bool = True) -> Integers:
        """The rows of these images, each repeated about as often as its weight says."""
        repeats = np.diff(self.image_weights.cumsum().round(), prepend=0).astype(int)
        return self.all_rows.repeat(repeats * members)

    def sums(self, cells: Integers, size: int, values: Floats | float = 1) -> Replicates:
        """Cells x replicates."""
        return self.bootstrap.sums(cells, size, self.all_rows, values * self.weights).T

    def mean_of_class(self, values: Floats | NDArray[np.bool_]) -> Floats:
        """Gives each image the mean of `values` in its own class."""
        totals = np.bincount(self.labels, values * self.weights)
        return (totals / np.bincount(self.labels, self.image_weights).clip(min=1))[self.labels]

    def class_means(self, values: Floats, rows: Integers) -> ClassMeans:
        """The class means of `values`, which has these rows and a column for each class."""
        return self.bootstrap.class_means(self.labels[rows], values, rows)

    @property
    def whole(self) -> Partition:
        return Partition(np.zeros(len(self), np.intp), [{}], np.zeros(1, bool), "all")

    @cached_property
    def varying(self) -> list[str]:
        return [name for name, levels in self.levels.items() if len(levels.categories) > 1]

    def is_quantity(self, name: str) -> bool:
        return any(kind == "value" for kind, _ in self.finer.get(name, ()))

    def by_level(self, name: str) -> Partition:
        return Partition.of(name, self.levels[name])

    def by_amount(self, name: str) -> Iterator[Partition]:
        """Yields the bins, bands, ends and single values of an attribute with numbers."""
        for kind, levels in self.finer.get(name, ()):
            partition = Partition.of(name, levels.remove_unused_categories(), kind)
            if 0 < len(partition.keys) <= self.most_levels:
                yield partition

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The pairs of the user's own attributes."""
        return [*combinations((name for name in self.varying if name not in self.facts), 2)]

    def by_pairs(self, pairs: Sequence[tuple[str, str]]) -> Iterator[Partition]:
        """Yields a partition for each of the `pairs`, as long as they fit a review."""
        room = self.most_levels
        for pair in pairs:
            partition = self.by_pair(*pair)
            if (room := room - len(partition)) < 0:
                return
            yield partition

    def partitions(self) -> Iterator[Partition]:
        """Yields every way in which the images are divided, the most important first."""
        yield self.whole
        yield from (target.partition for target in self.targets)
        yield from map(self.by_level, self.varying)
        for name in self.varying:
            yield from self.by_amount(name)
        yield from (partition for partition in self.by_pairs(self.pairs) if partition.keys)

    def by_pair(self, name: str, other: str) -> Partition:
        first, second = self.by_level(name), self.by_level(other)
        cells, size = first.codes * len(second) + second.codes, len(first) * len(second)
        kept = np.flatnonzero(self.groups_by(cells, size) >= FEWEST_GROUPS_IN_PAIR)
        blank = (first.blank[:, None] | second.blank).ravel()
        codes = len(kept) + blank.astype(np.intp)
        codes[kept] = np.arange(len(kept))
        keys = [
            first.keys[level]
            | {"other_attribute": other, "other_level": second.keys[other_level]["level"]}
            for level, other_level in zip(*divmod(kept, len(second)), strict=True)
        ]
        return Partition(codes[cells], keys, np.r_[blank[kept], False, True], "pair")

    def class_counts(self, cells: NDArray[np.integer]) -> Floats:
        """Cells x classes."""
        shape = int(cells.max()) + 1, len(self.classes)
        flat = np.ravel_multi_index((cells, self.labels), shape, "wrap")
        return np.bincount(flat, self.image_weights, math.prod(shape)).reshape(shape).astype(float)

    def minor_levels(self, name: str) -> list[str]:
        counts = self.class_counts(self.levels[name].codes)
        order = np.argsort(counts.sum(axis=1), kind="stable")
        shares = counts[order].cumsum(axis=0) / counts.sum(axis=0).clip(min=1)
        return self.levels[name].categories[order[shares.max(axis=1) <= MINOR_SHARE]].tolist()


def task_rows(
    cohort: Cohort, task: Task, cases: EvaluationSet, predictions: pd.DataFrame
) -> tuple[Integers, Floats]:
    """Returns the positions of a table's images that have the task's label, with their scores."""
    positions = cases.positions(cohort.rows_of(predictions))
    scores = cohort.task_scores(scores_in(predictions), task)
    return positions[positions >= 0], scores[positions >= 0]
