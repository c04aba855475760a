"""The numbers of each image whose means are watched. The reference alone decides what they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype
from scipy.special import ndtri

from shortcut_audit.audits.monitor.scored import FILE, IMAGE
from shortcut_audit.core.errors import listing
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.data.levels import BLANK, as_text, reading_of
from shortcut_audit.data.tables.columns import keys_of

# What a signal shows to have changed. What moved the scores is told apart later.
SCORES = "scores"
PATIENTS = "patients"
APPEARANCE = "appearance"
FILES = "files"
NEW_LEVEL = "new level"
# The share of each of an attribute's commonest levels is watched, up to this many.
MOST_LEVELS = 12
# A value of fewer patients counts as new in the reference too, so an identifier never seems to be.
FEWEST_PATIENTS = 3
# The share of a level with fewer patients is too uncertain to be watched by itself.
WATCHED_PATIENTS = 20
# A rare level's standard deviation counts as this at least.
LEAST_SPREAD = 0.1
# A normal score is clipped here, since the reference says little about what lies beyond.
MOST_DEVIATIONS = 3


@dataclass(frozen=True, eq=False)
class Signal:
    cause: str
    values: Floats
    # A change is measured against this.
    spread: float
    # Words the change from the first images to the second.
    describe: Callable[[Mask, Mask], str]


def score_signals(scores: Floats, threshold: float, is_reference: Mask) -> list[Signal]:
    """The level and the spread of all scores show a drift long before the flagged share does."""
    level, flagged = _normal_scores(scores, is_reference), scores >= threshold
    spread = np.abs(level)

    def spreading(before: Mask, after: Mask) -> str:
        is_wider = spread[after].mean() > spread[before].mean()
        return f"The scores have {'spread out' if is_wider else 'drawn together'}."

    share = _share(SCORES, "that are flagged", flagged, is_reference)
    return [
        replace(share, spread=share.spread / 2),
        Signal(SCORES, level, 1, partial(_medians, "score", scores, level)),
        Signal(SCORES, spread, spread[is_reference].std(), spreading),
    ]


def input_signals(inputs: pd.DataFrame, patients: Integers, is_reference: Mask) -> Iterator[Signal]:
    groups = pd.Series(patients[is_reference], inputs.index[is_reference])
    for column, values in inputs.items():
        name = str(column).removeprefix(FILE).removeprefix(IMAGE)
        cause = {FILE + name: FILES, IMAGE + name: APPEARANCE}.get(str(column), PATIENTS)
        reading = reading_of(values[is_reference], groups)
        if is_datetime64_any_dtype(reading.amounts):
            continue  # A date changes by itself.
        if reading.is_quantity or cause == APPEARANCE:
            amounts = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
            level = _normal_scores(amounts, is_reference)
            yield Signal(cause, level, 1, partial(_medians, name, amounts, level))
            yield _share(cause, f"without a number as {name}", np.isnan(amounts), is_reference)
        else:
            yield from _levels(cause, name, as_text(values).fillna(BLANK), groups, is_reference)


def _levels(
    cause: str, name: str, texts: pd.Series, groups: pd.Series, is_reference: Mask
) -> Iterator[Signal]:
    keys = keys_of(texts)
    sizes = groups.groupby(keys[is_reference]).nunique().sort_values(ascending=False)
    # A patient of the reference must not make their own value known, since a later one cannot.
    is_new = keys.map(sizes).fillna(0).to_numpy() - is_reference < FEWEST_PATIENTS
    known = sizes.index[sizes >= WATCHED_PATIENTS]
    words = f"with a {name} that is rare or absent in the reference"
    share = _share(NEW_LEVEL if cause == PATIENTS else cause, words, is_new, is_reference)

    def with_names(before: Mask, after: Mask) -> str:
        names = listing(texts[after & is_new].value_counts().index, 3)
        return f"{share.describe(before, after)[:-1]}{f': {names}' if names else ''}."

    yield replace(share, describe=with_names)
    # A lone level only mirrors the new ones, and the first of two the second.
    for key in known[int(len(sizes) <= 2) : MOST_LEVELS]:
        members = (keys == key).to_numpy()
        yield _share(cause, f"with {name} {texts[members].iloc[0]}", members, is_reference)


def _share(cause: str, words: str, members: Mask, is_reference: Mask) -> Signal:
    def describe(before: Mask, after: Mask) -> str:
        old, new = (f"{members[own].mean():.1%}" for own in (before, after))
        return f"The share of images {words} has gone from {old} to {new}."

    return Signal(cause, 1.0 * members, max(members[is_reference].std(), LEAST_SPREAD), describe)


def _medians(name: str, amounts: Floats, level: Floats, before: Mask, after: Mask) -> str:
    old, new = (pd.Series(amounts[own]).median() for own in (before, after))
    way = "higher" if level[after].mean() > level[before].mean() else "lower"
    return f"The {name} is {way}, with a median of {new:.3g} against {old:.3g}."


def _normal_scores(amounts: Floats, is_reference: Mask) -> Floats:
    """Ranks each amount in the reference. Ties share their rank, and a blank lies in the middle."""
    known = np.sort(amounts[is_reference & ~np.isnan(amounts)])
    ranks = (np.searchsorted(known, amounts, "left") + np.searchsorted(known, amounts, "right")) / 2
    level = ndtri((ranks + 0.5) / (len(known) + 1)).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    return np.where(np.isnan(amounts), 0, level)
