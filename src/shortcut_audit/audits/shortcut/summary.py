"""Turns the runs' scores into rows: alone, averaged over seeds, and compared between models."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.audits.shortcut.scores import Score, Scores
from shortcut_audit.core.bootstrap import adjusted_p_values, over_seeds
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row

RATE_KEYS = {"marker": "str", "inject_p": "float64", "other_p": "float64"}
KEYS = {"model": "str", "seed": "Int64", **RATE_KEYS, "mode": "str"}
COMPARISON_KEYS = {"model": "str", "reference": "str", **RATE_KEYS}
COMPARISON_KEYS |= {"seeds": "Int64", "p_adjusted": "float64"}
COMPARED = ("reliance", "rwr_gap", "auc", "marker_energy", "anatomy_energy")


def score_rows(scored: dict[Run, Scores], seed: int) -> Iterator[Row]:
    """Yields each run's scores, and their means where a model has several seeds."""
    seeds = _seed_counts(scored)
    repeated = {run: scores for run, scores in scored.items() if seeds[run.model] > 1}
    for run, scores in (scored | _seed_means(repeated, seed)).items():
        yield from (run.columns | score.row(metric) for metric, score in scores.items())


def comparison_rows(
    scored: dict[Run, Scores], pairs: Sequence[tuple[str, str]], seed: int
) -> Iterator[Row]:
    """Yields `model` minus `reference`, paired over patients and independent over seeds.

    All comparisons of one metric are a family of tests.
    """
    means, seeds = _seed_means(scored, seed), _seed_counts(scored)
    cases = [(run, reference) for model, reference in pairs for run in means if run.model == model]
    for metric in COMPARED if cases else ():
        differences = [
            _difference(means[run], means[run._replace(model=reference)], metric)
            for run, reference in cases
        ]
        p_values = adjusted_p_values([difference.replicates for difference in differences])
        for (run, reference), difference, p in zip(cases, differences, p_values, strict=True):
            fewest = min(seeds[run.model], seeds[reference])
            keys = run.columns | {"reference": reference, "seeds": fewest, "p_adjusted": p}
            yield keys | difference.row(metric)


def _difference(first: Scores, second: Scores, metric: str) -> Score:
    score, reference = first[metric], second[metric]
    n, widest = min(score.n, reference.n), score.bounds[1] - score.bounds[0]
    # A finer map can put more of its mass on the same marker.
    if "energy" in metric and first["map_side"].replicates[0] != second["map_side"].replicates[0]:
        return Score(score.replicates * np.nan, n, "the maps differ in size")
    undefined = score.undefined if np.isnan(score.replicates[0]) else reference.undefined
    return Score(score.replicates - reference.replicates, n, undefined, (-widest, widest))


def _seed_means(scored: dict[Run, Scores], seed: int) -> dict[Run, Scores]:
    """Averages each model's scores over its seeds, and keeps the smallest `n` among them."""
    members: dict[Run, list[Scores]] = defaultdict(list)
    for run, scores in scored.items():
        members[run._replace(seed=None)].append(scores)

    def mean(run: Run, metric: str) -> Score:
        scores = [of_seed[metric] for of_seed in members[run]]
        replicates = over_seeds([score.replicates for score in scores], seed_for(seed, repr(run)))
        return replace(min(scores, key=lambda score: score.n), replicates=replicates)

    return {run: {metric: mean(run, metric) for metric in members[run][0]} for run in members}


def _seed_counts(scored: dict[Run, Scores]) -> Counter[str]:
    return Counter(model for model, _ in {(run.model, run.seed) for run in scored})
