"""Tries one repair: fits it on some groups of the pool, and scores it on the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from shortcut_audit.audits.repair.calibration import Aim, calibration, chosen_threshold
from shortcut_audit.audits.repair.cells import Cells
from shortcut_audit.audits.repair.heads import Head, Pairs
from shortcut_audit.audits.repair.parts import Mask
from shortcut_audit.audits.repair.scores import Answers, Edited, Scorer, largest_dependence
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import Floats

# A repair may give up this much untied AUC to remove a dependence that changes every decision.
EXCHANGE_RATE = 0.2


@dataclass(frozen=True)
class Embedded:
    """What the last layer receives for some images, as they are and edited."""

    features: NDArray[np.floating]
    pairs: Sequence[Pairs]

    def answers(self, head: Head, threshold: float | None) -> Answers:
        def scored(features: NDArray[np.floating]) -> Floats:
            return softmax(head(features), axis=1)

        edited = [Edited(p.name, p.rows, scored(p.before), scored(p.after)) for p in self.pairs]
        return Answers(scored(self.features), threshold, edited)

    def __getitem__(self, mask: Mask) -> "Embedded":
        return Embedded(self.features[mask], [pairs.among(mask) for pairs in self.pairs])


@dataclass(frozen=True)
class Trial:
    method: str
    settings: Mapping[str, float]
    # On the images that choose.
    answers: Answers
    untied_auc: float
    dependence: float
    # Makes the final last layer. That may fit once more, so only the chosen trial does it.
    head: Callable[[], Head]
    # The network's weights, if they were fine-tuned.
    state: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def merit(self) -> float:
        return self.untied_auc - EXCHANGE_RATE * self.dependence


@dataclass(frozen=True)
class Chooser:
    """`held_out` has, for each fit, the images of the pool that score it."""

    pool: Cells
    held_out: Sequence[Mask]
    aim: Aim

    @cached_property
    def is_choosing(self) -> Mask:
        return np.any(self.held_out, axis=0)

    @cached_property
    def cells(self) -> Cells:
        return self.pool[self.is_choosing]

    def trial(
        self,
        method: str,
        settings: Mapping[str, float],
        embedded: Embedded,
        fit: Callable[[Mask], Head],
        calibrates: bool = True,
    ) -> Trial:
        """`fit` makes a last layer from the masked images of the pool."""
        heads = [fit(~held_out) for held_out in self.held_out]
        logits = self._out_of_fold(embedded, heads)[self.is_choosing]
        size = len(self.pool.classes)
        scaling = (
            calibration(logits.features, self.cells)
            if calibrates
            else Head(np.eye(size), np.zeros(size))
        )
        threshold = chosen_threshold(
            logits.answers(scaling, None).probabilities, self.cells, self.aim
        )
        answers = logits.answers(scaling, threshold)
        scores = Scorer(self.cells, Bootstrap(self.cells.groups, 0, draws=0))(answers)
        worst = largest_dependence(scores)

        def final() -> Head:
            head = fit(self.is_choosing) if len(heads) > 1 else heads[0]
            return Head(scaling.weights @ head.weights, scaling(head.biases))

        area = next(own.replicates[0] for key, own in scores.items() if key.metric == "untied_auc")
        dependence = abs(scores[worst].replicates[0]) if worst else 0
        return Trial(method, settings, answers, area, dependence, final)

    def _out_of_fold(self, embedded: Embedded, heads: Sequence[Head]) -> Embedded:
        """The logits of each image, from the fit that did not see it."""
        folds = np.argmax(self.held_out, axis=0)

        def logits(features: NDArray[np.floating], rows: np.ndarray) -> Floats:
            return np.array([head(features) for head in heads])[folds[rows], np.arange(len(rows))]

        pairs = [
            Pairs(p.name, p.rows, logits(p.before, p.rows), logits(p.after, p.rows))
            for p in embedded.pairs
        ]
        return Embedded(logits(embedded.features, np.arange(len(folds))), pairs)
