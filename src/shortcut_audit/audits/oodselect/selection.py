"""Selects subsets on some models and scores them on others, beside baselines and a control."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.sizes import subset_sizes
from shortcut_audit.audits.oodselect.solver import Models, probit, top
from shortcut_audit.audits.oodselect.tuning import tuned_scores
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import Floats, pearson, spearman
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.study.oodselect import Search

KEYS = {"shift": "str", "loss": "str", "method": "str", "size": "Int64", "models": "str"}
PARTS = ("fit", "tune", "test")


@dataclass(frozen=True)
class Selection:
    summary: list[Row]
    trials: pd.DataFrame
    subsets: pd.DataFrame  # size, rank, sample_id, score
    accuracies: pd.DataFrame  # each model's accuracy on the pool and on each subset


def select(zoo: Zoo, search: Search, seed: int) -> Selection:
    pool = len(zoo.samples)
    sizes = subset_sizes(search.sizes, pool)
    random = np.random.default_rng(seed_for(seed, "baselines"))
    rows = {part: (zoo.models["split"] == part).to_numpy() for part in PARTS}
    id_accuracy = zoo.models["id_accuracy"].to_numpy()
    real = {p: Models(zoo.correct[rows[p]].astype(np.float32), id_accuracy[rows[p]]) for p in PARTS}
    permuted = {
        part: replace(real[part], id_accuracy=_shuffled(zoo.models[rows[part]], random))
        for part in PARTS
    }

    scores, trials = tuned_scores(real["fit"], real["tune"], sizes, search, seed)
    control, _ = tuned_scores(permuted["fit"], permuted["tune"], sizes, search, seed)
    hardness = np.repeat(-real["fit"].correct.mean(axis=0)[:, np.newaxis], len(sizes), axis=1)
    methods = {
        "all": (real, np.ones((pool, 1), dtype=bool)),
        "oodselect": (real, top(scores, sizes)),
        "random": (real, top(random.random(scores.shape), sizes)),
        "hardest": (real, top(hardness, sizes)),
        "permuted": (permuted, top(control, sizes)),
    }

    summary, accuracies = [], []
    for part in PARTS:
        models = zoo.models[rows[part]]
        bootstrap = Bootstrap(models["run_id"], seed_for(seed, "runs", part))
        for method, (parts, members) in methods.items():
            loss = "r" if method in ("oodselect", "permuted") else None
            by_subset = parts[part].accuracy_on(members).T
            for size, accuracy in zip(members.sum(axis=0), by_subset, strict=True):
                keys = {"loss": loss, "method": method, "size": size, "models": part}
                scored = _scores(parts[part].id_accuracy, accuracy, bootstrap)
                summary += [keys | row for row in scored]
                if method in ("all", "oodselect"):
                    accuracies.append(models.assign(method=method, size=size, accuracy=accuracy))
    return Selection(summary, trials, _subsets(zoo, scores, sizes), pd.concat(accuracies))


def _shuffled(models: pd.DataFrame, random: np.random.Generator) -> Floats:
    """Each run gets the ID accuracies of another, in random order.

    In their own order, later checkpoints would stay the better ones, and the control could find it.
    """
    runs = list(models.groupby("run_id").indices.values())
    accuracy, shuffled = models["id_accuracy"].to_numpy(), np.empty(len(models))
    for own, other in zip(runs, random.permutation(len(runs)), strict=True):
        shuffled[own] = np.resize(random.permutation(accuracy[runs[other]]), len(own))
    return shuffled


def _scores(id_accuracy: Floats, accuracy: Floats, bootstrap: Bootstrap) -> Iterator[Row]:
    rows = np.arange(len(accuracy))
    constant = "the models all have the same accuracy, on the source or on these images"
    for metric in (pearson, spearman):
        blocks = [metric(probit(id_accuracy), probit(accuracy), w) for w in bootstrap.weights(rows)]
        yield estimate(metric.__name__, np.concatenate(blocks), len(rows), constant)
    yield estimate("accuracy", bootstrap.mean(accuracy, rows), len(rows), "there are no models")


def _subsets(zoo: Zoo, scores: Floats, sizes: NDArray[np.intp]) -> pd.DataFrame:
    tables = []
    for size, column in zip(sizes, scores.T, strict=True):
        best = np.argsort(-column, kind="stable")[:size]
        ids = zoo.samples["sample_id"].to_numpy()[best]
        ranks = np.arange(1, size + 1)
        tables.append(
            pd.DataFrame({"size": size, "rank": ranks, "sample_id": ids, "score": column[best]})
        )
    return pd.concat(tables)
