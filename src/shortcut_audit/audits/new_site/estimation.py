"""Answers one question about a new site, in tables."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from shortcut_audit.audits.new_site.alignment import Rates
from shortcut_audit.audits.new_site.baselines import baselines, no_change
from shortcut_audit.audits.new_site.changes import Changes, Distance
from shortcut_audit.audits.new_site.config import Expectation
from shortcut_audit.audits.new_site.expectation import Expected
from shortcut_audit.audits.new_site.question import Move, Question
from shortcut_audit.audits.new_site.results import (
    ESTIMATE,
    HOME,
    MEASURED,
    WITHOUT_LABELS,
    Results,
)
from shortcut_audit.audits.new_site.tails import Tails, area, logits
from shortcut_audit.audits.new_site.worklist import Worklist
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.summaries import Row, estimate

# The reference needs this many patients on each side of the class, and the target in all.
FEWEST_AT_HOME, FEWEST_AT_TARGET = 10, 30
# Without labels, the range is meant to hold the truth in this percentage of sites.
RANGE_LEVEL = 90
HISTOGRAM_BINS = 30
UNDEFINED = "the scores are tied, or no image is on one side of the threshold or of the class"


def estimates(
    moves: Iterable[Move],
    expected: Expectation,
    required: Requirements,
    limits: Limits,
    seed: int,
    **keys: str,
) -> Results:
    questions = (q for move in moves for q in move.questions(expected, required, limits))
    return Results.joined(_answer(q, expected.width, seed, q.keys | keys) for q in questions)


def _answer(question: Question, width: float, seed: int, keys: Row) -> Results:
    target, truth = question.move.target, question.move.truth
    facts: Row = {"images": len(target.ids), "width": width}
    facts["labelled"] = 0 if truth is None else (truth >= 0).sum()
    facts |= {f"least_{rate}": least for rate, least in question.required.items()}
    if problem := _problem(question):
        return Results.of(keys, changes=[facts | {"problem": problem}])
    tails = Tails(question, seed)
    expected = Expected(tails, changes := Changes(tails))
    worklist, stated = Worklist(expected), question.prevalence
    facts |= changes.states | {
        "prevalence": "unknown" if not stated else "range" if stated[0] < stated[1] else "number",
        "has_forecast": bool(tails.forecast),
        "has_labels": worklist.is_labelled,
        "is_selective": _is_selective(tails),
        "counted": worklist.counted.sum(),
        "left_out": (target.labels >= 0).sum() - worklist.counted.sum(),
        "fewest": worklist.fewest,
        "needed": worklist.needed(width),
    }
    # The list is longer than needed, since the number comes from an expectation.
    listed = worklist.order[: 2 * max(facts["needed"], facts["counted"])]
    columns = {"order": np.arange(len(listed)) + 1, "sample_id": target.ids[listed].to_numpy()}
    columns |= {"score": tails.target_scores[listed], "stratum": worklist.strata[listed]}
    return Results.of(
        keys,
        summary=list(_summary(worklist)),
        changes=[facts],
        worklist=pd.DataFrame(columns),
        histogram=_histogram(tails, expected.prevalence),
    )


def _problem(question: Question) -> str | None:
    groups, positive = question.move.reference.groups, question.positive
    sizes = [len(np.unique(groups[side])) for side in (positive, ~positive)]
    if min(sizes) < FEWEST_AT_HOME:
        return (
            f"the reference has {sizes[0]:,} patients with the class and {sizes[1]:,} without, and "
            f"needs {FEWEST_AT_HOME} of each"
        )
    if (size := len(np.unique(question.move.target.groups))) < FEWEST_AT_TARGET:
        return f"the new site has images of {size} patients, and needs {FEWEST_AT_TARGET}"
    return None


def _summary(worklist: Worklist) -> Iterator[Row]:
    expected, tails = worklist.expected, worklist.expected.tails
    at_home, n = no_change(tails, tails.home_prevalence), len(tails.target_scores)
    others = {"auc": area(*tails.home), "prevalence": tails.home_prevalence}
    others["flagged"] = tails.mixture(tails.home_prevalence)[:, tails.at]
    yield from _rows(HOME, len(tails.home_scores), [at_home._asdict() | others])
    shares = [np.full(len(tails.flagged), share) for share in expected.prevalences]
    scenarios = [
        _metrics(tails, rates, at_home, share) | {"auc": expected.auc}
        for rates, share in zip(expected.rates, shares, strict=True)
    ]
    if worklist.is_labelled:
        yield from _rows(WITHOUT_LABELS, n, scenarios, RANGE_LEVEL)
        rates, measured = worklist.measured()
        scenarios, shares = [_metrics(tails, rates, at_home, measured)], [measured]
        n = worklist.counted.sum()
    if tails.question.move.task.is_binary:
        for scenario, share in zip(scenarios, shares, strict=True):
            scenario["restoring_threshold"] = expected.restoring_threshold(share)
    if tails.forecast:
        before, after = (area(*curve) for curve in tails.forecast)
        scenarios = [scenario | {"auc_change": after - before} for scenario in scenarios]
    yield from _rows(ESTIMATE, n, scenarios, 95 if worklist.is_labelled else RANGE_LEVEL)
    for method, rates in baselines(tails, expected.prevalence).items():
        yield from _rows(method, len(tails.target_scores), [rates._asdict()])
    yield from _measured(tails)


def _metrics(tails: Tails, rates: Rates, home: Rates, share: Replicates) -> dict[str, Replicates]:
    return rates._asdict() | {
        "flagged": tails.flagged,
        "prevalence": share,
        "sensitivity_change": rates.sensitivity - home.sensitivity,
        "specificity_change": rates.specificity - home.specificity,
    }


def _measured(tails: Tails) -> Iterator[Row]:
    """What the dataset's own labels show, to set beside the estimate."""
    if (truth := tails.question.move.truth) is None:
        return
    positive = truth == tails.question.label
    sides = positive, (truth >= 0) & ~positive
    if all(side.any() for side in sides):
        hits, alarms = (tails.of_target(tails.target_scores, side) for side in sides)
        metrics = {"sensitivity": hits[:, tails.at], "specificity": 1 - alarms[:, tails.at]}
        yield from _rows(MEASURED, (truth >= 0).sum(), [metrics | {"auc": area(hits, alarms)}])


def _is_selective(tails: Tails) -> bool:
    """Whether the images that have a label in the dataset score unlike those that have none."""
    truth = tails.question.move.truth
    if truth is None or min((truth >= 0).sum(), (truth < 0).sum()) < FEWEST_AT_TARGET:
        return False
    parts = (tails.of_target(tails.target_scores, side) for side in (truth >= 0, truth < 0))
    return Distance.between(*parts).is_clear


def _rows(
    method: str, n: int, scenarios: Iterable[dict[str, Replicates]], level: int = 95
) -> Iterator[Row]:
    """The value is the first scenario's, and the range spans the intervals of all."""
    first, *others = scenarios
    for metric, replicates in first.items():
        row = estimate(metric, replicates, n, UNDEFINED, level)
        if "low" in row:
            rows = [
                row,
                *(estimate(metric, other[metric], n, UNDEFINED, level) for other in others),
            ]
            ends = [own[end] for own in rows for end in ("low", "high", "value") if end in own]
            row |= {"low": min(ends), "high": max(ends)}
        yield row | {"method": method}


def _histogram(tails: Tails, prevalence: float) -> pd.DataFrame:
    """The target's scores, beside those that the home would have at the same prevalence."""
    home, target = logits(tails.home_scores), logits(tails.target_scores)
    edges = np.histogram_bin_edges(np.r_[home, target], HISTOGRAM_BINS)
    positive = tails.question.positive
    weights = np.where(positive, prevalence / positive.sum(), (1 - prevalence) / (~positive).sum())
    shares = {
        "expected": np.histogram(home, edges, weights=weights)[0],
        "observed": np.histogram(target, edges)[0] / len(target),
    }
    return pd.DataFrame({"score": expit((edges[1:] + edges[:-1]) / 2)} | shares)
