"""Differences between models, paired over patients and independent over seeds."""

from collections.abc import Iterator, Sequence

import numpy as np

from shortcut_audit.audits.shortcut.runs import Run, Score, Scores, seed_means, seeds_by_model
from shortcut_audit.core.bootstrap import adjusted_p_values
from shortcut_audit.core.summaries import Row

KEYS = {
    "model": "str",
    "reference": "str",
    "marker": "str",
    "inject_p": "float64",
    "other_p": "float64",
    "seeds": "Int64",
    "p_adjusted": "float64",
}
METRICS = ("reliance", "rwr_gap", "auc", "marker_energy", "anatomy_energy")


def comparison_rows(
    scored: dict[Run, Scores], pairs: Sequence[tuple[str, str]], seed: int
) -> Iterator[Row]:
    """Yields `model` minus `reference`. All comparisons of one metric are a family of tests."""
    means, seeds = seed_means(scored, seed), seeds_by_model(scored)
    cases = [(run, reference) for model, reference in pairs for run in means if run.model == model]
    for metric in METRICS if cases else ():
        differences = [
            _difference(means[run], means[run._replace(model=reference)], metric)
            for run, reference in cases
        ]
        p_values = adjusted_p_values([difference.replicates for difference in differences])
        for (run, reference), difference, p in zip(cases, differences, p_values, strict=True):
            fewest = min(len(seeds[run.model]), len(seeds[reference]))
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
