"""Recognises a factor in another model or among more images, by examples from both of its ends.

A key holds a short checksum of each example's pixels, so it reveals no path and no patient.
"""

import zlib
from collections.abc import Mapping, Sequence
from textwrap import wrap

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.discovery.candidate import Candidate
from shortcut_audit.audits.discovery.config import DIGITS, EXAMPLES, KEY_START
from shortcut_audit.core.metrics import Integers

# A candidate is the same factor if it puts this share of the examples on their side,
LEAST_AGREEMENT = 0.9
# and if this many from each end are still among the test images.
FEWEST_FOUND = 6


def checksums_of(images: NDArray[np.number], rows: Integers) -> pd.Series:
    sums = (zlib.crc32(images[row].tobytes()) for row in rows)
    return pd.Series([f"{own % 16**DIGITS:0{DIGITS}x}" for own in sums])


def key_of(candidate: Candidate, checksums: pd.Series, random: np.random.Generator) -> str:
    """The classes take turns, so that merely following the label does not match the key."""
    strengths, examples = candidate.strengths, []
    for end, sign in ((candidate.present, 1), (~candidate.present, -1)):
        is_clear = end & (sign * strengths >= np.median(sign * strengths[end]))
        rows = random.permutation(np.flatnonzero(is_clear))
        turns = pd.Series(rows).groupby(candidate.outcome.sides[rows]).cumcount()
        examples += checksums[np.resize(rows[np.argsort(turns, kind="stable")], EXAMPLES)].tolist()
    return KEY_START + "".join(examples)


def named(
    candidates: Sequence[Candidate], checksums: pd.Series, keys: Mapping[str, str]
) -> dict[int, str]:
    """Returns the names of candidates by their position. A name goes to its best match alone."""
    agreements = {
        (number, name): _agreement(candidate, checksums, key)
        for number, candidate in enumerate(candidates)
        for name, key in keys.items()
    }
    names: dict[int, str] = {}
    for number, name in sorted(agreements, key=agreements.__getitem__, reverse=True):
        is_free = number not in names and name not in names.values()
        if is_free and agreements[number, name] >= LEAST_AGREEMENT:
            names[number] = name
    return names


def _agreement(candidate: Candidate, checksums: pd.Series, key: str) -> float:
    examples = wrap(key.removeprefix(KEY_START), DIGITS)
    ends = examples[:EXAMPLES], examples[EXAMPLES:]
    with_it, without = (candidate.present[checksums.isin(end)] for end in ends)
    if min(len(with_it), len(without)) < FEWEST_FOUND:
        return 0
    # Which end counts as present may differ between models.
    agreement = np.r_[with_it, ~without].mean()
    return max(agreement, 1 - agreement)
