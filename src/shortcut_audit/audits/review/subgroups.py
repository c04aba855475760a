"""Performance on all test images, at each level of an attribute, and at each pair of levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.decisions import Tested
from shortcut_audit.audits.review.intervals import TOO_FEW, Gap, Pending, Share, corrected
from shortcut_audit.core.bootstrap import Replicates, recentred
from shortcut_audit.core.metrics import Floats, Integers, auc, calibration_error, calibration_floor
from shortcut_audit.core.summaries import Row

FEWEST_GROUPS = 10
GAPS = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Performance:
    tested: Tested
    probabilities: Floats
    said: Integers

    def rows(self, levels: Mapping[str, pd.Categorical]) -> Iterator[Row]:
        """Single attributes are one family of tests, and pairs another."""
        everyone = self._counts(self.tested.everyone)
        yield from corrected([*self._scores({}, self.tested.everyone, everyone)])
        for size in (1, 2):
            family: list[Pending] = []
            for names in combinations(levels, size):
                cells = pd.DataFrame({name: levels[name] for name in names})
                for values, own in cells.groupby(list(names), observed=True):
                    keys = dict(zip(("attribute", "other_attribute"), names, strict=False))
                    keys |= dict(zip(("level", "other_level"), values, strict=False))
                    family += self._scores(keys, own.index.to_numpy(), everyone)
            yield from corrected(family)

    def _scores(self, keys: Row, rows: Integers, everyone: Replicates) -> Iterator[Pending]:
        counts, tested = self._counts(rows), self.tested
        rest = np.setdiff1d(tested.everyone, rows, assume_unique=True)
        for label in tested.positives:
            named = keys | {"class_name": tested.classes[label]}
            others = self._rates(label, rest, everyone - counts) if keys else {}
            for metric, (share, n) in self._rates(label, rows, counts).items():
                yield Pending(named, metric, n, share or TOO_FEW)
                if keys and metric in GAPS:
                    theirs = others[metric][0]
                    gap = Gap(share, theirs) if share and theirs else TOO_FEW
                    yield Pending(named, f"{metric}_gap", n, gap)
        labels, probabilities = tested.labels[rows], self.probabilities[rows]
        fewest = min(tested.groups_in(rows[labels == own]) for own in range(len(tested.classes)))
        area: Share | str = TOO_FEW if fewest else "a class has no case here"
        if fewest >= FEWEST_GROUPS:
            area = Share(auc(tested.bootstrap, rows, labels, probabilities), fewest)
        yield Pending(keys, "auc", len(rows), area)
        error, floor = self._calibration(rows) or (TOO_FEW, TOO_FEW)
        yield Pending(keys, "calibration_error", len(rows), error)
        yield Pending(keys, "calibration_floor", len(rows), floor)

    def _counts(self, rows: Integers) -> Replicates:
        """Replicates x true classes x named classes."""
        classes = len(self.tested.classes)
        cells = np.eye(classes**2)[classes * self.tested.labels[rows] + self.said[rows]]
        counts = np.concatenate([block @ cells for block in self.tested.bootstrap.weights(rows)])
        return counts.reshape(-1, classes, classes)

    def _rates(
        self, label: int, rows: Integers, counts: Replicates
    ) -> dict[str, tuple[Share | None, int]]:
        hits, total = counts[:, label, label], counts.sum(axis=(1, 2))
        true, named = counts[:, label].sum(axis=1), counts[:, :, label].sum(axis=1)
        is_so = self.tested.labels[rows] == label
        parts = {
            "sensitivity": (hits, true, is_so),
            "specificity": (total - true - named + hits, total - true, ~is_so),
            "ppv": (hits, named, self.said[rows] == label),
        }
        rates = {}
        for metric, (right, asked, members) in parts.items():
            groups = self.tested.groups_in(rows[members])
            share = Share(right / np.where(asked > 0, asked, np.nan), groups)
            rates[metric] = share if groups >= FEWEST_GROUPS else None, int(members.sum())
        return rates

    def _calibration(self, rows: Integers) -> tuple[Share, Share] | None:
        """The error, and that which chance would give a calibrated model with these scores."""
        # Ten bins need more cases than a rate does.
        if (groups := self.tested.groups_in(rows)) < 5 * FEWEST_GROUPS:
            return None
        labels, probabilities = self.tested.labels[rows], self.probabilities[rows]
        errors, floors = [], []
        for block in self.tested.bootstrap.weights(rows):
            errors.append(
                calibration_error(block / block.sum(axis=1)[:, None], labels, probabilities)
            )
            floors.append(calibration_floor(block, probabilities))
        return Share(recentred(np.concatenate(errors)), groups), Share(
            np.concatenate(floors), groups
        )
