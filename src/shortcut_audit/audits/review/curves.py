"""The points of a task's ROC, calibration and decision curves, scores and confusion matrix."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.estimates import Z_95
from shortcut_audit.core.limits import Requirements
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.levels import BLANK, OTHERS

COLUMNS = dict.fromkeys(["task", "attribute", "level", "curve", "class_name", "predicted"], "str")
COLUMNS |= dict.fromkeys(["x", "y", "low", "high"], "float64") | {"n": "Int64"}
# Such a name decides which attribute's curves are drawn, and nothing else.
SITE = re.compile(
    r"\b(site|hospital|clinic|cent(er|re)|institution|facility|scanner|device|vendor)"
)
# More lines or cells than these make a figure unreadable.
MOST_SITES = 6
MOST_CLASSES = 12
# The curve of a smaller site is mostly noise.
FEWEST_IMAGES = 20
ROC_POINTS = 100
CALIBRATION_BINS = 10
SCORE_BINS = 25
# The risks from which one might act. Screening acts on very low ones.
RISKS = np.r_[0.001, 0.002, 0.005, np.arange(1, 100) / 100]


def curves_of(
    cases: EvaluationSet, task: Task, probabilities: Floats, requirements: Requirements
) -> pd.DataFrame:
    parts, decisions = list[pd.DataFrame](), task.decide(probabilities)
    for keys, members in _sites(cases):
        rows = cases.representative(members)
        given = cases.labels[rows], probabilities[rows], decisions[rows]
        parts += (curve.assign(task=task.name, **keys) for curve in _curves(task, *given))
    parts += (own.assign(task=task.name) for own in _scores(task, cases.labels, probabilities))
    for label in task.positives if len(task.classes) <= MOST_CLASSES else []:
        prevalence = requirements.of("prevalence", task, label)
        curves = _net_benefit(cases, label, probabilities[:, label], decisions == label, prevalence)
        parts += (curve.assign(task=task.name, class_name=task.classes[label]) for curve in curves)
    return pd.concat(parts, ignore_index=True).reindex(columns=list(COLUMNS)).astype(COLUMNS)


def _sites(cases: EvaluationSet) -> Iterator[tuple[dict[str, str], Mask]]:
    """All images, and then the targets and the largest levels of the attribute most like a site."""
    yield {}, np.ones(len(cases), bool)
    varying = cases.varying
    names = [target.attribute for target in cases.targets if target.attribute in varying]
    names += [name for name in varying if SITE.search(name.lower().replace("_", " "))] or varying
    for name in names[:1]:
        sizes = cases.levels[name].value_counts().drop([BLANK, OTHERS], errors="ignore")
        sizes = sizes[sizes >= FEWEST_IMAGES].sort_values(ascending=False, kind="stable")
        wanted = [target.level for target in cases.targets if target.attribute == name]
        shown = sorted(sizes.index, key=lambda level: level not in wanted)[:MOST_SITES]
        for level in (level for level in cases.levels[name].categories if level in shown):
            yield {"attribute": name, "level": level}, cases.levels[name] == level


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
        flagged = np.arange(len(labels)) * len(task.classes) + decisions
        yield from _roc(probabilities.ravel(), every.ravel(), flagged)
    bins = min(CALIBRATION_BINS, max(1, len(scores) // FEWEST_IMAGES))
    borders = np.quantile(scores, np.linspace(0, 1, bins + 1)[1:-1])
    means = pd.DataFrame({"x": scores, "y": hits}).groupby(np.digitize(scores, borders))
    yield means.mean().assign(curve="calibration", n=means.size())
    if (size := len(task.classes)) <= MOST_CLASSES:
        cells = pd.MultiIndex.from_product([task.classes] * 2, names=["class_name", "predicted"])
        counts = np.bincount(labels * size + decisions, minlength=size**2)
        yield cells.to_frame(index=False).assign(curve="confusion", n=counts)


def _scores(task: Task, labels: Integers, probabilities: Floats) -> Iterator[pd.DataFrame]:
    """Counts the scores of both classes. With more, those of the right and the wrong decisions."""
    scores, is_right = probabilities.max(axis=1), task.decide(probabilities) == labels
    sides = {"Right": is_right, "Wrong": ~is_right}
    if task.is_binary:
        scores = probabilities[:, 1]
        sides = {f"Labelled {name}": labels == n for n, name in enumerate(task.classes)}
    edges = np.histogram_bin_edges(scores, SCORE_BINS)
    for name, side in sides.items():
        counts = np.histogram(scores[side], edges)[0]
        bins = {"low": edges[:-1], "high": edges[1:], "n": counts, "y": counts / max(side.sum(), 1)}
        yield pd.DataFrame(bins).assign(curve="scores", class_name=name)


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


def _net_benefit(
    cases: EvaluationSet, label: int, scores: Floats, flagged: Mask, prevalence: float | None
) -> Iterator[pd.DataFrame]:
    """The true positives for each patient, less the false ones weighed by the odds of the risk.

    After Vickers and Elkin (2006). Without a `prevalence` of use, that of the test images counts.
    """
    positive, odds = cases.labels == label, (RISKS / (1 - RISKS))[:, None]
    if positive.all() or not positive.any():
        return
    totals = cases.sums(positive.astype(np.intp), 2).clip(min=1)
    share = prevalence or totals[1] / totals.sum(axis=0)

    def rates(steps: Integers, size: int) -> Floats:
        """The FPR and the TPR of the images above each step, as 2 x steps x replicates."""
        counts = cases.sums(steps + size * positive, 2 * size).reshape(2, size, -1)
        return 1 - counts.cumsum(axis=1)[:, :-1] / totals[:, None]

    strategies = {
        "net_benefit": rates(np.searchsorted(RISKS, scores, "right"), len(RISKS) + 1),
        "net_benefit_at_threshold": rates(flagged.astype(np.intp), 2),
        "treat_all": np.ones_like(totals),
        "treat_none": np.zeros_like(totals),
    }
    for name, (alarms, hits) in strategies.items():
        benefit = share * hits - (1 - share) * alarms * odds
        value, reach = benefit[:, 0], Z_95 * benefit[:, 1:].std(axis=1)
        points = {"x": RISKS, "y": value, "low": value - reach, "high": value + reach}
        yield pd.DataFrame(points).assign(curve=name)
