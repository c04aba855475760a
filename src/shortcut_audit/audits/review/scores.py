"""All estimates about one model, as rows of the summary."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.conflicts import conflict_rows
from shortcut_audit.audits.review.decisions import Tested, decided
from shortcut_audit.audits.review.encoding import encoding_rows
from shortcut_audit.audits.review.intervals import TOO_FEW, Change, Pending, corrected
from shortcut_audit.audits.review.redrawn import drawn_name
from shortcut_audit.audits.review.reliance import FEWEST_GROUPS, Observed, paired, pairs_of, redrawn
from shortcut_audit.audits.review.subgroups import Performance
from shortcut_audit.core.metrics import Floats, auc
from shortcut_audit.core.predictions import CLEAN, marked_name, read_probabilities
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import balanced_examples

KEYS = dict.fromkeys(
    [
        *("model", "attribute", "level", "reference", "other_attribute", "other_level"),
        *("class_name", "basis", "test"),
    ],
    "str",
) | {"bias": "float64"}
EDITED, REAL = "edited images", "real images"
PROBED_IMAGES = 2000


@dataclass(frozen=True)
class Reviewed:
    tested: Tested
    levels: Mapping[str, pd.Categorical]
    threshold: float | None
    # The folder with its predictions for the test images as they are.
    predictions: Path

    def performance(self) -> Iterator[Row]:
        said = decided(self._clean, self.threshold)
        yield from Performance(self.tested, self._clean, said).rows(self.levels)
        for name, own in self.levels.items():
            yield from ({"attribute": name} | row for row in conflict_rows(self.tested, own, said))

    def encoding(self, features: Floats | None) -> Iterator[Row]:
        """A table of predictions has no features, and is probed on its scores."""
        rows = self.tested.positions(balanced_examples(self.tested.samples, PROBED_IMAGES).index)
        basis = "scores" if features is None else "features"
        own = np.log(self._clean[rows].clip(min=1e-12)) if features is None else features
        found = encoding_rows(self.tested, self.levels, rows, own) if self.levels else iter([])
        return (row | {"basis": basis} for row in found)

    def reliance(
        self,
        name: str,
        drawn: Sequence[str],
        trusted: Mapping[tuple[str, str], Mapping[str, float]],
        edits: Path | None,
    ) -> Iterator[Row]:
        """From the edit for the `trusted` pairs of the `drawn` levels, else from real images."""
        family: list[Pending] = []
        for pair in pairs_of(self.levels[name]):
            keys = {"attribute": name, "reference": pair[0], "level": pair[1]}
            edited = edits and pair in trusted
            metric = "observed_reliance" if edited else "reliance"
            family += self._observed.between(name, pair, keys | {"basis": REAL}, metric)
            if edits and edited:
                rows, folder = (
                    np.flatnonzero(self.levels[name].isin(pair)),
                    edits / "redrawn" / name,
                )
                files = (folder / f"{drawn_name(drawn.index(level))}.csv" for level in pair)
                shown = self.tested.samples.iloc[rows]
                before, after = (self._flags(read_probabilities(own, shown)) for own in files)
                family += redrawn(
                    self.tested, rows, before, after, keys | {"basis": EDITED}, trusted[pair]
                )
        return corrected(family)

    def sensitivity(
        self, edits: Path, count: int, markers: Sequence[str], perturbations: Sequence[str]
    ) -> Iterator[Row]:
        """Each marker is a test of its own, and the perturbations are one family."""
        tested, shown = self.tested, balanced_examples(self.tested.samples, count)
        rows = tested.positions(shown.index)
        clean, labels, family = self._clean[rows], tested.labels[rows], list[Pending]()
        groups = [tested.groups_in(rows[labels == own]) for own in range(len(tested.classes))]
        area = auc(tested.bootstrap, rows, labels, clean)
        for test in [*map(marked_name, markers), *perturbations]:
            edited, keys = read_probabilities(edits / f"{test}.csv", shown), {"test": test}
            before, after = self._flags(clean), self._flags(edited)
            loss = Change(auc(tested.bootstrap, rows, labels, edited) - area, groups)
            own = [
                *paired(tested, rows, before, after, keys, "rate_change"),
                Pending(
                    keys, "auc_change", len(rows), loss if min(groups) >= FEWEST_GROUPS else TOO_FEW
                ),
            ]
            flipped = tested.bootstrap.mean((before != after).any(axis=1), rows)
            yield keys | estimate("flipped", flipped, len(rows), TOO_FEW)
            if test in perturbations:
                family += own
            else:
                yield from corrected(own)
        yield from corrected(family)

    def _flags(self, probabilities: Floats) -> Floats:
        return self.tested.flags(probabilities, self.threshold)

    @cached_property
    def _clean(self) -> Floats:
        return read_probabilities(self.predictions / f"{CLEAN}.csv", self.tested.samples)

    @cached_property
    def _observed(self) -> Observed:
        return Observed(self.tested, self.levels, self._flags(self._clean))
