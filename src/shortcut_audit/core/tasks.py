"""A task is one label with its classes and its threshold. A multi-label model has several."""

from dataclasses import dataclass

import numpy as np

from shortcut_audit.core.metrics import Floats, Integers, decisions, positive_classes

# A score that equals the threshold stays positive, whatever rounding it has been through.
THRESHOLD_TOLERANCE = 1e-9
LARGE_LOGIT = 20
MOST_CLASSES = 1000
# The classes of each task of a multi-label model.
ABSENT_PRESENT = ("0", "1")


@dataclass(frozen=True)
class Task:
    classes: tuple[str, ...]
    # The second of two classes is predicted from this probability on. None takes the likeliest.
    threshold: float | None = None
    # Only the tasks of a multi-label model have a name.
    name: str | None = None

    @property
    def positives(self) -> list[int]:
        return positive_classes(len(self.classes))

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    def decide(self, probabilities: Floats) -> Integers:
        """The predicted class for each row of probabilities."""
        if self.threshold is None:
            return decisions(probabilities)
        return (probabilities[:, 1] >= self.threshold * (1 - THRESHOLD_TOLERANCE)).astype(np.intp)


def with_complement(scores: Floats) -> Floats:
    """The probabilities of both classes, from the probability of the second."""
    return np.column_stack([1 - scores, scores])


def sigmoid_with_ranks(logits: Floats) -> Floats:
    """A sigmoid that keeps the order of large logits.

    A plain sigmoid is 1 beyond 37. Compressing large logits moves the result by under 1e-8.
    """
    excess = (logits - LARGE_LOGIT).clip(min=0)
    return np.exp(-np.logaddexp(0, excess - np.log1p(excess) - logits))
