"""Describes a candidate so that a person can check it: in words, in pictures, and by attributes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.discovery.candidate import Candidate
from shortcut_audit.audits.discovery.measurements import PATCH_RADIUS
from shortcut_audit.audits.discovery.results import SIDES
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.pictures import framed
from shortcut_audit.data.conditions import Condition

# A word needs this effect, in standard deviations, or a person would not see it.
LEAST_EFFECT = 0.5
# It also needs this share of the strongest word's effect.
LEAST_SHARE = 0.6
# More words would hide the main one.
MOST_WORDS = 3
# From this effect on, a peak is plainly raised, however much more another one is.
CLEAR_EFFECT = 4
# From this gain in the agreement of its peaks, a factor lies in one place.
LOCAL = 0.15
# This gain is enough if the peaks also outweigh all global changes.
HARDLY_LOCAL = 0.07
NO_SHAPE = ("a local detail", "without a local detail")
NO_WORDS = "a pattern that we cannot put into words (see the pictures)"
NO_IMAGES = "a pattern in the embeddings, which only their images could show"
REGIONS = [
    *("at the top left", "at the top", "at the top right"),
    *("on the left", "in the centre", "on the right"),
    *("at the bottom left", "at the bottom", "at the bottom right"),
]
# This many images fill a row of the report.
IMAGES_PER_END = 6
# The anatomy cancels out in a mean of this many images.
AVERAGED_IMAGES = 300


def description(candidate: Candidate) -> str:
    """Says what the members show, and the other images do not."""
    if not (words := candidate.population.measurements.words):
        return NO_IMAGES
    (of_means, of_peaks), phrases = _named_effects(candidate), []
    largest = np.abs(of_means).max()
    if is_local(candidate):
        # An object raises the peaks of many shapes. Its own is the highest of them.
        peaks = candidate.population.measurements.statistics.peaks[candidate.present]
        raised = of_peaks >= LEAST_SHARE * min(of_peaks.max(), CLEAR_EFFECT)
        shape = words[len(of_means) + int(np.where(raised, np.median(peaks, 0), -np.inf).argmax())]
        shape = shape if of_peaks.max() >= max(LEAST_EFFECT, LEAST_SHARE * largest) else NO_SHAPE
        where = _region(candidate.places.centres[candidate.present])
        phrases.append(f"{shape[candidate.sign < 0]} {where}")
        largest = max(largest, of_peaks.max())
    for column in np.argsort(-np.abs(of_means)):
        if abs(of_means[column]) >= max(LEAST_EFFECT, LEAST_SHARE * largest):
            phrases.append(words[column][int(candidate.sign * of_means[column] < 0)])
    return ", ".join(phrases[:MOST_WORDS]) or NO_WORDS


def pictures(
    candidate: Candidate, condition: Condition, is_showable: Mask, random: np.random.Generator
) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yields the images at both ends, and the mean difference between members and others.

    Each class has its own ends, so that the disease does not catch the eye.
    """

    def read(positions: Integers) -> NDArray[np.uint8]:
        # Resized images of a call to `audit` are floats.
        return condition.images[condition.rows[positions]].round().astype(np.uint8)

    if not len(condition.images):
        return
    groups, order = candidate.population.groups, np.argsort(-candidate.strengths)
    for side, name in enumerate(SIDES):
        rows = order[((candidate.outcome.sides == side) & is_showable)[order]]
        with_it, without = (
            own[~pd.Series(groups[own]).duplicated()][:IMAGES_PER_END]
            for own in (rows[candidate.present[rows]], rows[~candidate.present[rows]][::-1])
        )
        for end, own in zip(("high", "low")[:: candidate.sign], (with_it, without), strict=True):
            if len(own):
                images = read(own)
                if own is with_it and is_local(candidate):
                    images = _marked(images, candidate.places.centres[own])
                yield f"{end}-{name}", images
    samples = (
        random.permutation(np.flatnonzero(candidate.present))[:AVERAGED_IMAGES],
        random.choice(len(condition), AVERAGED_IMAGES, p=candidate.weights),
    )
    if all(is_showable[sample].all() for sample in samples):
        present, absent = (read(sample).mean(axis=0, keepdims=True) for sample in samples)
        yield "mean", (128 + 4 * candidate.sign * (present - absent)).clip(0, 255).astype(np.uint8)


def _marked(images: NDArray[np.uint8], places: Floats) -> NDArray[np.uint8]:
    side = images.shape[-1]
    radius, centres = round(PATCH_RADIUS * side * 0.7), (side * places).astype(int)
    return np.array(
        [framed(own, x, y, radius) for own, (y, x) in zip(images, centres, strict=True)]
    )


def _named_effects(candidate: Candidate) -> list[Floats]:
    """Returns the effects on the statistics' means and peaks. Those without a word are 0."""
    measurements = candidate.population.measurements
    named = [bool(more) for more, _ in measurements.words]
    effects = candidate.effects[: len(named)] * named
    return np.split(effects, [measurements.statistics.means.shape[1]])


def is_local(candidate: Candidate) -> bool:
    """Tests whether the factor's peaks agree on a place."""
    (of_means, of_peaks), gain = _named_effects(candidate), candidate.places.gain(candidate.present)
    stands_out = of_peaks.max() >= max(LEAST_EFFECT, np.abs(of_means).max())
    return gain >= (HARDLY_LOCAL if stands_out else LOCAL)


def _region(centres: Floats) -> str:
    thirds = (3 * centres).astype(int).clip(0, 2)
    shares = np.bincount(thirds @ [3, 1], minlength=len(REGIONS)) / len(centres)
    if shares.max() >= 0.6:
        return REGIONS[shares.argmax()]
    near_edge = (np.abs(centres - 0.5).max(axis=1) > 0.35).mean()
    return "near the edge" if near_edge >= 0.8 else "in varying places"
