"""Shows a model the inside of positives and of negatives, each on the background of both.

All four versions of a set have the same seam, so what the seam does cancels out.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import torch

from shortcut_audit.audits.background.config import Swapping
from shortcut_audit.audits.background.criteria import finding_of
from shortcut_audit.audits.background.results import VERSIONS, Swaps
from shortcut_audit.audits.outcomes import Judged, Outcome, outcomes_of
from shortcut_audit.audits.swaps import FEWEST_SETS, swap, swapping_sets
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.estimates import Change, Estimate, Mean
from shortcut_audit.core.findings import EDITED, Finding, Unexamined
from shortcut_audit.core.metrics import Integers
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.edits.masks import Masks, SwappedBackground
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.prediction import predict

TOO_FEW_MASKS = f"fewer than {FEWEST_SETS} test patients of a class have a mask"
# With less of the images' background swapped, the edit shows nothing.
LEAST_SWAPPED = 0.2
NO_BACKGROUND = "the masks leave too little of the images outside"
OBSTACLES = {
    TOO_FEW_MASKS: "Add masks of test images.",
    NO_BACKGROUND: "Outline only where the disease can be seen.",
}
QUESTION = "Whether the model decides by what lies outside the masks"
# This many images fill a row of the report.
SHOWN = 6


def run(cohort: Cohort, classifier: NetworkClassifier, settings: Swapping) -> Swaps:
    estimates, findings, unexamined = list[Estimate](), list[Finding | None](), list[Unexamined]()
    rows, masks = cohort.test_rows, Masks(cohort.masks, classifier.network.zooms)
    known = cohort.samples.iloc[rows], classifier.tasks(cohort), classifier.scores[rows]
    examples, largest = dict[str, np.ndarray](), -np.inf
    for task, outcomes in groupby(outcomes_of(*known, settings), lambda outcome: outcome.task):
        measured = []
        for outcome in outcomes:
            chosen = swapping_sets(cohort, outcome, settings.images // len(VERSIONS), settings.seed)
            sets = Sets(classifier, masks, outcome, chosen)
            if obstacle := sets.obstacle:
                which = "" if task.is_binary else f" for “{outcome.keys['class_name']}”"
                what = f"{QUESTION}{which}: {obstacle}."
                unexamined.append(Unexamined(what, OBSTACLES[obstacle], task=task.name))
                continue
            measured.append(sets.estimates(settings.seed))
            if (effect := measured[-1]["background_effect"].value) > largest:
                examples, largest = sets.examples(), effect
        estimates += (estimate for own in measured for estimate in own.values())
        findings.append(finding_of(measured, settings))
    judged = Judged.of(classifier.name, estimates, filter(None, findings), unexamined)
    return Swaps(**vars(judged), examples=examples)


@dataclass(frozen=True, eq=False)
class Sets:
    """One outcome's sets, under each of the four versions."""

    classifier: NetworkClassifier
    masks: Masks
    outcome: Outcome
    # The negatives' rows and the positives', as 2 x sets.
    rows: Integers

    @property
    def obstacle(self) -> str | None:
        if self.rows.shape[1] < FEWEST_SETS:
            return TOO_FEW_MASKS
        return NO_BACKGROUND if self._swapped_share < LEAST_SWAPPED else None

    def estimates(self, seed: int) -> dict[str, Estimate]:
        sets = np.arange(self.rows.shape[1])
        bootstrap = Bootstrap(sets, seed)
        flagged = np.empty((2, 2, len(sets)))
        for version in VERSIONS.values():
            scores = predict(self.classifier.network, self._condition(*version))
            flagged[version] = self.outcome.flagged(scores)
        real = [1.0 * self.outcome.flagged(self.classifier.scores[rows]) for rows in self.rows]
        changes = {
            "background_effect": (flagged[:, 1] - flagged[:, 0]).mean(axis=0),
            "inside_effect": (flagged[1] - flagged[0]).mean(axis=0),
            "control_gap": flagged[1, 1] - flagged[0, 0],
            "real_gap": real[1] - real[0],
        }
        means = {name: bootstrap.mean(own, sets) for name, own in changes.items()}
        # What the edit has cost the model, or has left in place, may be the background's part.
        lost = max(Mean(means["real_gap"] - means["control_gap"]).bounds(1)[0], 0)
        unswapped = max(means["background_effect"][0], 0) * (1 / self._swapped_share - 1)
        allowances = {"background_effect": (0, float(lost + unswapped))}
        return {
            name: Estimate(
                name,
                len(sets) * len(VERSIONS),
                Change(replicates, [len(sets)], allowances.get(name, (0, 0))),
                keys=self.outcome.keys | {"basis": EDITED},
            )
            for name, replicates in means.items()
        }

    def examples(self) -> dict[str, np.ndarray]:
        shown = np.linspace(0, self.rows.shape[1], SHOWN + 2)[1:-1].astype(int)
        return {
            name: to_uint8(self._condition(*version).batch(shown, CPU))
            for name, version in VERSIONS.items()
        }

    def _condition(self, inside: int, background: int) -> Condition:
        return Condition(self.classifier.images, self.rows[inside], self._edit(inside, background))

    def _edit(self, inside: int, background: int) -> SwappedBackground:
        return swap(self.classifier.images, self.masks, self.rows, inside, background)

    @cached_property
    def _swapped_share(self) -> float:
        """How much of what lies outside the images' own masks is swapped."""
        sets = np.arange(self.rows.shape[1])
        canvas = torch.zeros(len(sets), 1, *self.masks.array.shape[2:])
        outside = 1 - self.masks(canvas.repeat(2, 1, 1, 1), self.rows.ravel()).mean()
        return float((1 - self._edit(0, 0).kept(canvas, sets).mean()) / outside.clamp(min=1e-6))
