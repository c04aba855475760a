"""Splits a zoo into the models that fit a subset, tune the search, and are reported on.

Checkpoints of one run are near copies, so a run is never divided, and intervals are over runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.objective import Correctness, Members, probit, saturated
from shortcut_audit.audits.oodselect.results import INVERSE, SELECTED
from shortcut_audit.core.bootstrap import Bootstrap, Replicates, widened
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Floats, midranks, pearson
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate

MODEL_SPLITS = ("fit", "tune", "test")
# Runs are dealt out in this order, which gives the paper's shares of 60, 20 and 20%.
SPLIT_CYCLE = ("fit", "fit", "fit", "tune", "test")
# A bootstrap over fewer runs gives no usable interval.
FEWEST_RUNS = 5
# A standard deviation on the probit scale: 0.7 points around 70%, and 0.2 around 95%.
LEAST_SPREAD = 0.02
# Fisher's z is infinite at an r of 1.
NEARLY_ONE = 1 - 1e-12
CONSTANT = "the models all have the same accuracy on these samples"
SATURATED = "most models get all of these samples wrong, or all right"


@dataclass(frozen=True)
class ModelSplit:
    """The models of one split, and their statistics on subsets."""

    name: str
    # Marks the split's models among all models of the zoo.
    rows: NDArray[np.bool_]
    models: pd.DataFrame
    correctness: Correctness
    bootstrap: Bootstrap

    @classmethod
    def of(cls, correct: NDArray[np.bool_], models: pd.DataFrame, name: str, seed: int) -> Self:
        members = models[rows := (models["split"] == name).to_numpy()]
        correctness = Correctness(correct[rows], members["id_accuracy"].to_numpy())
        bootstrap = Bootstrap(members["run_id"], seed_for(seed, "runs", name))
        return cls(name, rows, members, correctness, bootstrap)

    def on(self, correct: NDArray[np.bool_], id_accuracy: Floats) -> Self:
        """Returns the split on other samples. The arguments cover all models of the zoo."""
        return replace(self, correctness=Correctness(correct[self.rows], id_accuracy[self.rows]))

    def scores(self, method: str, subsets: Members, accuracies: Floats) -> Iterator[Row]:
        n, largest = len(self.models), 0
        for size, accuracy in zip(subsets.sum(axis=1), accuracies, strict=True):
            keys = {"method": method, "size": size, "models": self.name}
            r, reason = self.pearson(accuracy), SATURATED if saturated(accuracy) else CONSTANT
            ranks = midranks(_scaled(accuracy), self._weights)
            rho = self._widened(pearson(self._source_ranks, ranks, self._weights))
            yield keys | estimate("pearson", r, n, reason)
            yield keys | estimate("spearman", rho, n, reason)
            yield keys | estimate("accuracy", self.bootstrap.mean(accuracy, np.arange(n)), n, "")
            largest = np.maximum(largest, size * (r <= INVERSE))
        if method == SELECTED:
            row = estimate("largest_inverse", np.asarray(largest, float), n, "")
            yield row | {"method": method, "models": self.name}

    def pearson(self, accuracy: Floats) -> Replicates:
        source = probit(self.correctness.id_accuracy)
        return self._widened(pearson(source, _scaled(accuracy), self._weights))

    def accuracies(self, method: str, subsets: Members, values: Floats) -> Iterator[pd.DataFrame]:
        for size, accuracy in zip(subsets.sum(axis=1), values, strict=True):
            yield self.models.assign(method=method, size=size, accuracy=accuracy)

    def shuffled(self, rng: np.random.Generator) -> Correctness:
        """Gives each run the source accuracies of another run, in random order.

        In their original order, later checkpoints would stay better, and the search under the null
        could find that trend.
        """
        runs = list(self.models.groupby("run_id").indices.values())
        accuracy, shuffled = self.correctness.id_accuracy, np.empty(len(self.models))
        for rows, other in zip(runs, rng.permutation(len(runs)), strict=True):
            shuffled[rows] = np.resize(rng.permutation(accuracy[runs[other]]), len(rows))
        return replace(self.correctness, id_accuracy=shuffled)

    @cached_property
    def _source_ranks(self) -> Floats:
        return midranks(probit(self.correctness.id_accuracy), self._weights)

    @cached_property
    def _weights(self) -> Floats:
        return np.concatenate([*self.bootstrap.weights(np.arange(len(self.models)))])

    def _widened(self, r: Replicates) -> Replicates:
        """Widens the interval on Fisher's z scale, which has no bounds."""
        z = np.arctanh(np.clip(r, -NEARLY_ONE, NEARLY_ONE))
        return np.r_[r[0], np.tanh(widened(z, self.models["run_id"].nunique()))[1:]]


def _scaled(accuracy: Floats) -> Floats:
    return np.zeros(len(accuracy)) if saturated(accuracy) else probit(accuracy)


def split_models(models: pd.DataFrame, split_by: str, seed: int) -> pd.Series:
    if split_by == "family":
        return _by_family(models, seed)
    return _supplied(models) if "split" in models else _round_robin(models, SPLIT_CYCLE, seed)


def skip_reason(models: pd.DataFrame) -> str | None:
    """Returns why a correlation across these models would mean nothing, or None."""
    for split in MODEL_SPLITS:
        if (runs := models.loc[models["split"] == split, "run_id"].nunique()) < FEWEST_RUNS:
            return (
                f"the zoo has too few models: {runs} of its {models['run_id'].nunique()} runs are "
                f"in the part '{split}', and each part needs {FEWEST_RUNS}. Train more runs"
            )
    for split in MODEL_SPLITS:
        accuracy = models.loc[models["split"] == split, "id_accuracy"]
        if probit(accuracy.to_numpy()).std() < LEAST_SPREAD or accuracy.std() < 0.001:
            return (
                f"the source accuracies barely differ: in the part '{split}' they run from "
                f"{accuracy.min():.1%} to {accuracy.max():.1%}. Add other networks or earlier "
                "checkpoints"
            )
    return None


def _supplied(models: pd.DataFrame) -> pd.Series:
    splits = models["split"].astype("str")
    if unknown := sorted(set(splits.fillna("")) - set(MODEL_SPLITS)):
        raise AuditError(
            f"The models' split has the values {listing(unknown)}. Use {listing(MODEL_SPLITS)}, or "
            "remove the column."
        )
    counts = splits.groupby(models["run_id"]).nunique()
    if len(divided := counts.index[counts > 1]):
        raise AuditError(
            f"The models' split divides the runs {listing(divided, 5)}, so near copies would fit "
            "and test a subset. Keep each run in one part, or remove the column."
        )
    return splits


def _round_robin(models: pd.DataFrame, order: tuple[str, ...], seed: int) -> pd.Series:
    """Assigns the runs to the splits in turn, by family, so that each split has each family."""
    runs = models.drop_duplicates("run_id")
    families = runs.get("family", pd.Series("", runs.index)).astype("str").fillna("")
    draws = (seed_for(seed, "part", name) for name in runs["run_id"])
    ordered = sorted(zip(families, draws, runs["run_id"], strict=True))
    return models["run_id"].map(
        {name: order[position % len(order)] for position, (_, _, name) in enumerate(ordered)}
    )


def _by_family(models: pd.DataFrame, seed: int) -> pd.Series:
    if "family" not in models or models["family"].isna().any() or models["family"].nunique() < 2:
        raise AuditError(
            "A split by family needs two families or more, and a family for every model. Add "
            "another architecture, or split by run."
        )
    names = sorted(models["family"].unique(), key=lambda name: seed_for(seed, "part", str(name)))
    held = max(1, round(len(names) / len(SPLIT_CYCLE)))
    tested, tuning = (models["family"].isin(names[n * held : (n + 1) * held]) for n in (0, 1))
    if len(names) > 2:
        return pd.Series("fit", models.index).mask(tuning, "tune").mask(tested, "test")
    return _round_robin(models[tuning], SPLIT_CYCLE[:-1], seed).reindex(models.index).fillna("test")
