"""Checks that a model's scores vary, fit the classes, and match the known scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.limits import is_second_positive
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import fold
from shortcut_audit.data.matching import positions_of
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.external.config import Definition, OutputSpec

# Another order has to gain this much in the recall of the classes that move,
LEAST_GAIN = 0.3
# with a z-score of this much.
LEAST_EVIDENCE = 3
# A probability this near to 0 or 1 is as good as 0 or 1.
PROBABILITY_FLOOR = 1e-4
# Around 0.5, this spread in log odds runs from 0.49 to 0.51.
MIN_LOG_ODDS_SPREAD = 0.08
# These labels say by themselves which is the second class.
ORDERED_LABELS = {
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("negative", "positive"),
}


class KnownScoreError(AuditError):
    """A model does not give a score that its owner knows."""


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


def require_varied(name: str, probabilities: Floats, floor: float) -> None:
    bounded, complement = (values.clip(min=floor) for values in (probabilities, 1 - probabilities))
    log_odds = np.log(bounded / complement)
    if (np.nanmax(log_odds, axis=0) - np.nanmin(log_odds, axis=0)).max() < MIN_LOG_ODDS_SPREAD:
        raise AuditError(
            f"The model {name!r} gives all images nearly the same probabilities, "
            f"{np.nanmean(probabilities, axis=0).round(3).tolist()}, so it would look perfectly "
            "robust. Check its weights and how its images are scaled. If both are right, "
            "calibrate its scores."
        )


def require_order(
    adapter: OutputAdapter, count: int, task: Task, labels: Integers, probabilities: Floats
) -> None:
    """Checks that a task's scores fit its classes in the order that they were taken in.

    A shortcut alone can reverse the ranking of two classes, so their order is believed if it is
    the user's. That of sorted names is a guess.
    """
    classes = list(task.classes)
    if not task.is_binary:
        if not adapter.is_named(count) and (order := better_order(labels, probabilities, classes)):
            raise AuditError(
                f"The model {adapter.model!r} does not name its outputs, so they are taken in the "
                f"order of the classes, {listing(classes, 30)}. {order} List `classes` in the "
                "model's order."
            )
        return
    is_guessed = not adapter.labels and tuple(map(fold, classes)) not in ORDERED_LABELS
    if is_guessed and _ranks_backwards(labels == 1, probabilities[:, 1]):
        raise AuditError(
            f"The model {adapter.model!r} scores {classes[0]!r} higher than {classes[1]!r}, which "
            "sorts second and was taken for the class of its score. List `classes` in the "
            f"model's order, most likely as {classes[::-1]}."
        )


def threshold_doubt(adapter: OutputAdapter, count: int) -> str:
    """A threshold is for the second class, but may be meant for the one that the model names."""
    if not adapter.is_reversed(count):
        return ""
    first, second = adapter.classes
    if len(adapter.columns(count)) > 1 and (adapter.labels or is_second_positive(adapter.classes)):
        return ""
    return (
        f"The model {adapter.model!r} scores {first!r}, and its `threshold` would apply to the "
        f"second class, {second!r}. List `classes` as {[second, first]}."
    )


def require_separate_tasks(model: OutputSpec, labels: Sequence[Integers]) -> None:
    """Logits get a sigmoid each as tasks, and share a softmax as classes."""
    if len(labels) > 1 and not model.multi_label and (np.sum(labels, axis=0) == 1).all():
        raise AuditError(
            "Each image has exactly one of the tasks' labels, as with one-hot classes. For a model "
            "with a softmax, give each image's class as one label. For a multi-label model, apply "
            "the sigmoid to its outputs, or in a study set `multi_label: true`."
        )


def _ranks_backwards(positive: NDArray[np.bool_], scores: Floats) -> bool:
    """Mann and Whitney's test of whether the positives have the lower scores."""
    pairs = positive.sum() * (~positive).sum()
    ranks = pd.Series(scores).rank().to_numpy()
    shortfall = positive.sum() * (len(scores) + 1) / 2 - ranks[positive].sum()
    return shortfall > LEAST_EVIDENCE * np.sqrt(pairs * (len(scores) + 1) / 12)


def known_rows(model: Definition, samples: pd.DataFrame) -> NDArray[np.intp]:
    if not model.known:
        return np.empty(0, np.intp)
    paths = pd.Series(list(model.known), dtype="str")
    rows = positions_of(paths, samples["path"].astype("str"), names_suffice=True)
    if (rows < 0).any():
        raise AuditError(
            f"The known scores of {model.name} name {listing(paths[rows < 0], 3)}, which is not "
            f"one image among the samples. Their paths are like {listing(samples['path'], 1)}."
        )
    return rows


def reproduced(model: Definition, rows: pd.DataFrame, probabilities: Floats) -> pd.DataFrame:
    """Checks the probabilities against the known scores, and returns the differences.

    With two classes, a known score may be the probability of the second class alone.
    """
    differences = []
    for (path, known), computed in zip(model.known.items(), probabilities, strict=True):
        computed = computed[1:] if (len(known), len(computed)) == (1, 2) else computed
        if len(computed) != len(known) or np.abs(computed - known).max() > model.tolerance:
            raise KnownScoreError(
                f"The model {model.name!r} should give {known} for {path}, and gives "
                f"{computed.round(4).tolist()}. Check its preprocessing, which is its `input` or "
                "its `transform`. Then check which of its outputs are read, and the order of "
                "`classes`."
            )
        differences.append(np.abs(computed - known).max())
    return rows[["sample_id"]].assign(difference=np.array(differences, dtype=float))
