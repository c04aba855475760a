"""Divides the images of a repair into splits and strata, and says what they lack."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import listing
from shortcut_audit.core.metrics import Floats, Integers, Mask, balanced_sizes
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.domains import fold_of
from shortcut_audit.data.levels import BLANK, OTHERS
from shortcut_audit.data.samples import class_names, has_label, labelled, labels_of
from shortcut_audit.data.splits import tied_groups

# With fewer images, a new last layer fits mostly noise.
FEWEST_TO_FIT = 100
# With fewer unseen images outside the test split, half of the test split serves better.
ENOUGH_TO_DEVELOP = 300
# With fewer images, the rates of a level say next to nothing.
FEWEST_TO_SCORE = 40
# A stratum of fewer patients shows those patients, and not their class and level.
FEWEST_GROUPS = 3
# A level with a smaller share of the images is not balanced, and neither are blanks.
MINOR_SHARE = 0.02
# Raking balances one attribute after another. The weights have settled after so many rounds.
RAKING_ROUNDS = 10
# Cross-validation has this many folds. Each costs one fit of a last layer.
FOLDS = 4
# Fine-tuning is too slow for that, so it is validated on one fold of this many.
FINE_TUNING_FOLDS = 3
# More images would cost time and hardly improve a last layer.
MOST_IMAGES = 20_000
# A strong cue alone makes plain images near duplicates, so a copy has to be more alike than that.
COPY_SIMILARITY = 0.995

# Each sample's level of each attribute. Minor levels are missing.
Levels = Mapping[str, pd.Categorical]


@dataclass(frozen=True)
class Strata:
    """The class and the levels of some labelled images, which are addressed by position."""

    classes: list[str]
    labels: Integers
    groups: Integers
    levels: Levels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Strata":
        levels = {name: values[rows] for name, values in self.levels.items()}
        return Strata(self.classes, self.labels[rows], self.groups[rows], levels)

    @cached_property
    def weights(self) -> Floats:
        """Returns weights that make the classes equal, each with the same mix of all levels."""
        weights, size = np.ones(len(self)), len(self.classes)
        partitions = [levels.codes.astype(np.intp) + 1 for levels in self.levels.values()]
        for _ in range(RAKING_ROUNDS):
            for codes in [*partitions, np.zeros(len(self), np.intp)]:
                strata = codes * size + self.labels
                # A few minor images must not stand for a whole class.
                is_balanced = (codes > 0) | (not codes.any())
                counts = np.bincount(strata, minlength=(codes.max() + 1) * size).reshape(-1, size)
                aims = balanced_sizes(1.0 * counts)[codes] / size
                ratios = aims / np.bincount(strata, weights)[strata]
                weights = np.where(is_balanced, weights * ratios, weights)
        return weights / weights.sum()

    def problems(self, purpose: str, fewest: int, needs_all: bool = False) -> Iterator[str]:
        """A level may lack a class, as in the usual shortcut, unless each stratum is needed."""
        if len(self) < fewest:
            yield (
                f"Only {len(self):,} labelled images can {purpose}, and that needs {fewest}. Add "
                "images."
            )
            return
        whole = {"": pd.Categorical([""] * len(self))}
        for name, levels in {**whole, **self.levels}.items():
            counts = pd.crosstab(levels, self.labels, self.groups, aggfunc="nunique", dropna=False)
            counts = counts.reindex(levels.categories).reindex(columns=range(len(self.classes)))
            is_filled = counts >= FEWEST_GROUPS
            # One level shows what the classes differ by, and one class what the levels do.
            overlaps = is_filled.all(axis=1).any() and is_filled.sum().max() > 1
            if name and len(levels.categories) < 2:
                yield f"Nearly all images have one value of {name}. Leave it out of the repair."
            elif not is_filled.all(axis=None) and (needs_all or not overlaps):
                empty = [
                    f"“{self.classes[label]}”" + (f" with {name} {level}" if name else "")
                    for level, label in is_filled.stack().loc[lambda own: ~own].index
                ]
                yield (
                    f"Of the images that {purpose}, those of {listing(empty, 6, quote=False)} come "
                    f"from fewer than {FEWEST_GROUPS} patients, so nothing tells the class from "
                    "the level. Add such images."
                )


@dataclass(frozen=True)
class Splits:
    """A development set fits and selects a repair, and a test set of other groups evaluates it."""

    # The samples, with only the repair's test set in the test split.
    samples: pd.DataFrame
    # Whether the model was trained on the training split. It then looks too good there.
    is_in_sample: bool
    # By default, the classes are those that the samples have.
    classes: Sequence[str] = ()
    fine_tunes: bool = False

    @classmethod
    def of(
        cls,
        samples: pd.DataFrame,
        divides: bool,
        is_trained: bool,
        searched: pd.Series | None = None,
        leaked: Collection[str] = (),
    ) -> "Splits":
        """A divided test split gives half of its groups to development, the searched ones first.

        The `leaked` samples take no part, since the old model knows them and would always win.
        """
        if (is_leaked := samples["sample_id"].isin(leaked)).any():
            samples = samples.assign(split=samples["split"].mask(is_leaked, "unused"))
            unseen = (has_label(samples) & samples["split"].isin(["train", "val"])).sum()
            divides = divides or unseen < ENOUGH_TO_DEVELOP
        if not divides:
            return cls(samples, is_trained)
        test = samples[samples["split"] == "test"]
        first = test["sample_id"].isin([] if searched is None else searched)
        lots = test["group_id"].map({g: seed_for("repair", g) for g in test["group_id"].unique()})
        order = pd.DataFrame({"later": ~first, "lot": lots}).sort_values(["later", "lot"]).index
        taken = test["group_id"][order[: max(len(test) // 2, first.sum())]]
        split = np.where(test["group_id"].isin(taken), "train", "test")
        # The other splits have no candidates and no counterfactuals, and take no part.
        unused = samples.assign(split="unused")
        unused.loc[test.index, "split"] = split
        return cls(unused, False)

    @cached_property
    def development(self) -> pd.DataFrame:
        rows = labelled(self.samples, "train", "val")
        return rows.sort_values("sample_id").head(MOST_IMAGES).sort_index()

    @cached_property
    def test(self) -> pd.DataFrame:
        return labelled(self.samples, "test")

    @cached_property
    def folds(self) -> list[Mask]:
        """Marks, for each fit, the development images that it does not see and is scored on."""
        if self.is_in_sample:
            return [(self.development["split"] == "val").to_numpy()]
        count = FINE_TUNING_FOLDS if self.fine_tunes else FOLDS
        folds = fold_of(self.development, count, "choosing").to_numpy()
        return [folds == fold for fold in range(1 if self.fine_tunes else count)]

    @cached_property
    def is_validation(self) -> Mask:
        return np.any(self.folds, axis=0)

    def strata(self, rows: pd.DataFrame, levels: Levels) -> Strata:
        own = {name: values[rows.index] for name, values in levels.items()}
        groups = pd.factorize(rows["group_id"])[0]
        return Strata(list(self.classes) or class_names(self.samples), labels_of(rows), groups, own)

    def shortages(self, levels: Levels, needs_all: bool = False) -> list[str]:
        """Says what the images lack for a repair that balances these levels."""
        development, test = (self.strata(rows, levels) for rows in (self.development, self.test))
        fitting = development if len(self.folds) > 1 else development[~self.is_validation]
        validation = development[self.is_validation]
        return (
            [*fitting.problems("fit a repair", FEWEST_TO_FIT, needs_all)]
            or [*validation.problems("select a repair", FEWEST_TO_SCORE, needs_all)]
            or [*test.problems("test a repair", FEWEST_TO_SCORE, needs_all)]
        )

    def levels(self, cohort: Cohort, names: Iterable[str]) -> Levels:
        """Returns the levels of these attributes that a repair balances."""
        is_used = (self.samples["split"] != "unused").to_numpy()
        return {name: _major(cohort.levels(name), is_used) for name in names}


def with_independent_groups(cohort: Cohort) -> pd.DataFrame:
    """Joins the patients that share an image. They keep their names, so both doors split alike."""
    names = cohort.patients.astype("str").fillna(cohort.samples["group_id"].astype("str"))
    samples, pairs = cohort.samples.assign(group_id=names), cohort.duplicates
    return samples.assign(
        group_id=tied_groups(samples, pairs[pairs["similarity"] >= COPY_SIMILARITY])
    )


def _major(levels: pd.Categorical, is_used: Mask) -> pd.Categorical:
    """Keeps the levels that a repair balances. All other images have none."""
    shares = pd.Series(levels[is_used]).value_counts() / max((levels[is_used] != BLANK).sum(), 1)
    is_minor = (shares < MINOR_SHARE) | shares.index.isin([BLANK, OTHERS])
    return levels.remove_categories(shares.index[is_minor].tolist())
