"""The trained models of the benchmark, and their scores as rows, alone and over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shortcut_audit.core.bootstrap import Replicates, over_seeds
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.edits.config import Rates

KEYS = {
    "model": "str",
    "seed": "Int64",
    "marker": "str",
    "inject_p": "float64",
    "other_p": "float64",
    "mode": "str",
}


class Run(NamedTuple):
    """A model under one marker. A run without a seed stands for the mean over the model's seeds."""

    model: str
    seed: int | None
    marker: str
    rates: Rates
    epoch: int | None = None

    @property
    def variant(self) -> str:
        return self.rates.variant(self.marker)

    @property
    def columns(self) -> Row:
        return self._asdict() | self.rates._asdict() | {"mode": self.rates.mode}


def for_runs(pattern: str, runs: Iterable[Run]) -> list[str]:
    """Returns a rule's output for each of the runs."""
    return [pattern.format(model=run.model, seed=run.seed, variant=run.variant) for run in runs]


@dataclass(frozen=True)
class Score:
    replicates: Replicates
    n: int
    # The reason that is reported if the score is undefined.
    undefined: str
    bounds: tuple[float, float] = (0, 1)

    def row(self, metric: str) -> Row:
        return estimate(metric, np.clip(self.replicates, *self.bounds), self.n, self.undefined)


Scores = dict[str, Score]


def seed_means(scored: dict[Run, Scores], seed: int) -> dict[Run, Scores]:
    """Averages each model's scores over its seeds, and keeps the smallest `n` among them."""
    members: dict[Run, list[Scores]] = defaultdict(list)
    for run, scores in scored.items():
        members[run._replace(seed=None)].append(scores)

    def mean(run: Run, metric: str) -> Score:
        seed_scores = [scores[metric] for scores in members[run]]
        replicates = over_seeds(
            [score.replicates for score in seed_scores], seed_for(seed, repr(run))
        )
        return replace(min(seed_scores, key=lambda score: score.n), replicates=replicates)

    return {run: {metric: mean(run, metric) for metric in members[run][0]} for run in members}


def score_rows(scored: dict[Run, Scores], seed: int) -> Iterator[Row]:
    """Each run's scores, and their means where a model has several seeds."""
    seeds = seeds_by_model(scored)
    means = {run: s for run, s in seed_means(scored, seed).items() if len(seeds[run.model]) > 1}
    for run, scores in (scored | means).items():
        yield from (run.columns | score.row(metric) for metric, score in scores.items())


def seeds_by_model(scored: dict[Run, Scores]) -> dict[str, set[int | None]]:
    seeds: dict[str, set[int | None]] = defaultdict(set)
    for run in scored:
        seeds[run.model].add(run.seed)
    return seeds
