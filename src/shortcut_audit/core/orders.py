"""Whether a model's outputs fit the classes far better in another order."""

from collections.abc import Sequence

import numpy as np

from shortcut_audit.core.errors import listing
from shortcut_audit.core.metrics import Floats, Integers

# The gain is in the recall of the classes that move. The evidence is a sign test's z-score.
LEAST_GAIN, LEAST_EVIDENCE = 0.3, 3


def better_order(labels: Integers, probabilities: Floats, classes: Sequence[str]) -> str | None:
    """Names a better order in a sentence. Half of the images choose it, and the rest test it."""
    predicted, count = probabilities.argmax(axis=1), len(classes)
    first, second = (np.argsort(labels, kind="stable")[half::2] for half in (0, 1))
    column = _best_columns(labels[first], predicted[first], count)
    rows = second[column[labels[second]] != labels[second]]
    gains = (predicted[rows] == column[labels[rows]]).astype(int) - (
        predicted[rows] == labels[rows]
    )
    if gains.sum() <= LEAST_EVIDENCE * np.sqrt(np.abs(gains).sum()):
        return None
    sizes = np.bincount(labels[rows], minlength=count)
    if (np.bincount(labels[rows], gains, count)[sizes > 0] / sizes[sizes > 0]).mean() < LEAST_GAIN:
        return None
    order = [classes[label] for label in _best_columns(labels, predicted, count).argsort()]
    return f"The model's outputs fit the labels far better in the order {listing(order, 30)}."


def _best_columns(labels: Integers, predicted: Integers, count: int) -> Integers:
    from scipy.optimize import linear_sum_assignment  # Few steps need SciPy.

    table = np.bincount(labels * count + predicted, minlength=count**2).reshape(count, count)
    recalls = table / table.sum(axis=1, keepdims=True).clip(min=1)
    # Where nothing speaks for a move, a class keeps its place.
    return linear_sum_assignment(recalls + 1e-6 * np.eye(count), maximize=True)[1]
