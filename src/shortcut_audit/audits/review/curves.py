"""The points of a task's ROC curve, calibration curve and confusion matrix, overall and by site."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.levels import BLANK, CODE, OTHERS

COLUMNS = dict.fromkeys(["task", "attribute", "level", "curve", "class_name", "predicted"], "str")
COLUMNS |= {"x": "float64", "y": "float64", "n": "Int64"}
# More lines or cells than these make a figure unreadable.
MOST_SITES = 6
MOST_CLASSES = 12
# The curve of a smaller site is mostly noise.
FEWEST_IMAGES = 20
ROC_POINTS = 100
CALIBRATION_BINS = 10


def curves_of(cases: EvaluationSet, task: Task, probabilities: Floats) -> pd.DataFrame:
    parts, decisions = list[pd.DataFrame](), task.decide(probabilities)
    for keys, rows in _sites(cases):
        given = cases.labels[rows], probabilities[rows], decisions[rows]
        parts += (curve.assign(task=task.name, **keys) for curve in _curves(task, *given))
    return pd.concat(parts, ignore_index=True).reindex(columns=list(COLUMNS)).astype(COLUMNS)


def _sites(cases: EvaluationSet) -> Iterator[tuple[dict[str, str], Integers]]:
    """All images, and then the targets and the largest levels of the attribute most like a site."""
    yield {}, cases.all_rows
    varying = [name for name, levels in cases.levels.items() if len(levels.categories) > 1]
    names = [target.attribute for target in cases.targets if target.attribute in varying]
    names += [name for name in varying if CODE.search(name.lower().replace("_", " "))] or varying
    for name in names[:1]:
        sizes = cases.levels[name].value_counts().drop([BLANK, OTHERS], errors="ignore")
        sizes = sizes[sizes >= FEWEST_IMAGES].sort_values(ascending=False, kind="stable")
        wanted = [target.level for target in cases.targets if target.attribute == name]
        shown = sorted(sizes.index, key=lambda level: level not in wanted)[:MOST_SITES]
        for level in (level for level in cases.levels[name].categories if level in shown):
            yield {"attribute": name, "level": level}, np.flatnonzero(cases.levels[name] == level)


def _curves(
    task: Task, labels: Integers, probabilities: Floats, decisions: Integers
) -> Iterator[pd.DataFrame]:
    """With more classes, the ROC curve pools them, and calibration is that of the likeliest."""
    scores, hits = probabilities.max(axis=1), decisions == labels
    if task.is_binary:
        scores, hits = probabilities[:, 1], labels == 1
        yield from _roc(scores, hits, np.flatnonzero(decisions == 1))
    else:
        every = np.arange(len(task.classes)) == labels[:, None]
        yield from _roc(
            probabilities.ravel(),
            every.ravel(),
            np.arange(len(labels)) * every.shape[1] + decisions,
        )
    bins = min(CALIBRATION_BINS, max(1, len(scores) // FEWEST_IMAGES))
    borders = np.quantile(scores, np.linspace(0, 1, bins + 1)[1:-1])
    means = pd.DataFrame({"x": scores, "y": hits}).groupby(np.digitize(scores, borders))
    yield means.mean().assign(curve="calibration", n=means.size())
    if (size := len(task.classes)) <= MOST_CLASSES:
        cells = pd.MultiIndex.from_product([task.classes] * 2, names=["class_name", "predicted"])
        counts = np.bincount(labels * size + decisions, minlength=size**2)
        yield cells.to_frame(index=False).assign(curve="confusion", n=counts)


def _roc(scores: Floats, positive: np.ndarray, flagged: Integers) -> Iterator[pd.DataFrame]:
    sides = [np.sort(scores[side]) for side in (~positive, positive)]
    if not all(map(len, sides)):
        return
    steps = [side[np.linspace(0, len(side) - 1, ROC_POINTS // 2).astype(int)] for side in sides]
    cuts = np.unique(np.r_[*steps, np.inf])[::-1]
    x, y = (1 - np.searchsorted(side, cuts) / len(side) for side in sides)
    yield pd.DataFrame({"x": x, "y": y, "curve": "roc"})
    point = np.bincount(positive[flagged], minlength=2) / list(map(len, sides))
    yield pd.DataFrame({"x": point[:1], "y": point[1:], "curve": "operating_point"})
