"""The cells of class and level, and the weights that untie the attributes from the class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import listing
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.data.levels import BLANK, OTHERS
from shortcut_audit.data.samples import labels_of

FEWEST_TO_FIT, FEWEST_TO_SCORE, FEWEST_GROUPS = 100, 40, 3
# A level with a smaller share of the images is not balanced, and neither are blanks.
MINOR_SHARE = 0.02
RAKING_ROUNDS = 10


def major(levels: pd.Categorical) -> pd.Categorical:
    """The levels that a repair balances. All other images have none."""
    shares = pd.Series(levels).value_counts() / max((levels != BLANK).sum(), 1)
    is_minor = (shares < MINOR_SHARE) | shares.index.isin([BLANK, OTHERS])
    return levels.remove_categories(shares.index[is_minor].tolist())


@dataclass(frozen=True)
class Cells:
    """Some labelled images, addressed by position."""

    classes: list[str]
    labels: Integers
    groups: Integers
    levels: Mapping[str, pd.Categorical]

    @classmethod
    def of(
        cls, rows: pd.DataFrame, classes: list[str], levels: Mapping[str, pd.Categorical]
    ) -> "Cells":
        """`levels` has all samples, and the index of `rows` has their positions."""
        own = {name: values[rows.index] for name, values in levels.items()}
        return cls(classes, labels_of(rows), pd.factorize(rows["group_id"])[0], own)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        levels = {name: values[rows] for name, values in self.levels.items()}
        return Cells(self.classes, self.labels[rows], self.groups[rows], levels)

    @cached_property
    def weights(self) -> Floats:
        """With these, the classes weigh equally, and each has the same mix of every attribute."""
        weights, size = np.ones(len(self)), len(self.classes)
        partitions = [levels.codes.astype(np.intp) + 1 for levels in self.levels.values()]
        for _ in range(RAKING_ROUNDS):
            for codes in [*partitions, np.zeros(len(self), np.intp)]:
                cells = codes * size + self.labels
                # A few minor images must not stand for a whole class.
                is_balanced = (codes > 0) | (not codes.any())
                ratios = np.bincount(codes)[codes] / size / np.bincount(cells, weights)[cells]
                weights = np.where(is_balanced, weights * ratios, weights)
        return weights / weights.sum()

    def problems(self, purpose: str, fewest: int) -> Iterator[str]:
        if len(self) < fewest:
            yield (
                f"Only {len(self):,} labelled images can {purpose}, and that needs {fewest}. Add "
                "images."
            )
            return
        whole = {"": pd.Categorical([""] * len(self))}
        for name, levels in {**whole, **self.levels}.items():
            if name and len(levels.categories) < 2:
                yield f"Nearly all images have one value of {name}. Leave it out of the repair."
            elif empty := [
                f"“{class_name}”" + f" with {name} {level}" * bool(name)
                for level in levels.categories
                for label, class_name in enumerate(self.classes)
                if len(set(self.groups[(levels == level) & (self.labels == label)])) < FEWEST_GROUPS
            ]:
                yield (
                    f"Of the images that {purpose}, those of {listing(empty, 6, quote=False)} come "
                    f"from fewer than {FEWEST_GROUPS} patients, so nothing tells the class from "
                    "the level. Add such images, or leave the level out with dataset.filters."
                )


def shortages(pool: Cells, held_out: Sequence[NDArray[np.bool_]], judged: Cells) -> list[str]:
    """What the images lack for a repair. `held_out` has the images that score each fit."""
    is_choosing = np.any(held_out, axis=0)
    fitting = pool if len(held_out) > 1 else pool[~is_choosing]
    return (
        [*fitting.problems("fit a repair", FEWEST_TO_FIT)]
        or [*pool[is_choosing].problems("choose a repair", FEWEST_TO_SCORE)]
        or [*judged.problems("judge a repair", FEWEST_TO_SCORE)]
    )
