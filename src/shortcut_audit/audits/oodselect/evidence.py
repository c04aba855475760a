"""A subset's statistics: correlations with intervals over runs, the null, and class shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Loss
from shortcut_audit.audits.oodselect.objective import Members, Models, probit, saturated
from shortcut_audit.audits.oodselect.solver import loss_of
from shortcut_audit.core.bootstrap import Bootstrap, Replicates, widened
from shortcut_audit.core.metrics import Floats, midranks, pearson
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate, missing

ALL, SELECTED, PERMUTED, FROM_FILE = "all", "oodselect", "permuted", "file:"
ON_SOURCE, ON_TARGET, CLASS_MIX = "source_control", "matched_target", "class_mix"
# The paper's threshold for an inverse line.
INVERSE = -0.3
NEARLY_ONE = 1 - 1e-12
CONSTANT = "the models all have the same accuracy on these samples"
SATURATED = "most models get all of these samples wrong, or all right"


@dataclass(frozen=True)
class Panel:
    """The models of one part."""

    part: str
    # Marks the part's models among all models of the zoo.
    rows: NDArray[np.bool_]
    models: pd.DataFrame
    correctness: Models
    bootstrap: Bootstrap

    @classmethod
    def of(cls, correct: NDArray[np.bool_], models: pd.DataFrame, part: str, seed: int) -> "Panel":
        in_part = models[rows := (models["split"] == part).to_numpy()]
        bootstrap = Bootstrap(in_part["run_id"], seed_for(seed, "runs", part))
        return cls(
            part, rows, in_part, Models(correct[rows], in_part["id_accuracy"].to_numpy()), bootstrap
        )

    def scores(self, method: str, subsets: Members, accuracies: Floats) -> Iterator[Row]:
        n, largest = len(self.models), 0
        for size, accuracy in zip(subsets.sum(axis=1), accuracies, strict=True):
            keys, is_saturated = (
                {"method": method, "size": size, "models": self.part},
                saturated(accuracy),
            )
            r, reason = self.pearson(accuracy), SATURATED if is_saturated else CONSTANT
            ranks = midranks(_scaled(accuracy), self._weights)
            rho = self._widened(pearson(self._source_ranks, ranks, self._weights))
            yield keys | estimate("pearson", r, n, reason)
            yield keys | estimate("spearman", rho, n, reason)
            yield keys | estimate("accuracy", self.bootstrap.mean(accuracy, np.arange(n)), n, "")
            largest = np.maximum(largest, size * (r <= INVERSE))
        if method == SELECTED:
            row = estimate("largest_inverse", np.asarray(largest, float), n, "")
            yield row | {"method": method, "models": self.part}

    def pearson(self, accuracy: Floats) -> Replicates:
        source = probit(self.correctness.id_accuracy)
        return self._widened(pearson(source, _scaled(accuracy), self._weights))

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

    def accuracies(self, method: str, subsets: Members, values: Floats) -> Iterator[pd.DataFrame]:
        for size, accuracy in zip(subsets.sum(axis=1), values, strict=True):
            yield self.models.assign(method=method, size=size, accuracy=accuracy)

    def shuffled(self, rng: np.random.Generator) -> Floats:
        """Gives each run the source accuracies of another run, in random order.

        In their original order, later checkpoints would stay better, and the search under the null
        could find that trend.
        """
        runs = list(self.models.groupby("run_id").indices.values())
        accuracy, shuffled = self.correctness.id_accuracy, np.empty(len(self.models))
        for rows, other in zip(runs, rng.permutation(len(runs)), strict=True):
            shuffled[rows] = np.resize(rng.permutation(accuracy[runs[other]]), len(rows))
        return shuffled


def _scaled(accuracy: Floats) -> Floats:
    return np.zeros(len(accuracy)) if saturated(accuracy) else probit(accuracy)


def null_rows(null: Floats, real: Floats, sizes: NDArray[np.intp], loss: Loss) -> Iterator[Row]:
    """Yields the null's mean and middle 95%, and the p-value of the real r.

    `null` has the shape permutations x sizes.
    """
    for size, draws, r in zip(sizes, null.T, real, strict=True) if len(null) else []:
        keys, defined = {"size": size, "models": "test"}, draws[np.isfinite(draws)]
        replicates = np.r_[defined.mean() if len(defined) else np.nan, defined]
        yield keys | {"method": PERMUTED} | estimate("pearson", replicates, len(defined), CONSTANT)
        if loss == "r":
            row = missing("p_value", len(draws), "a p-value has no interval")
            as_low = np.count_nonzero(loss_of(draws, loss) <= loss_of(r, loss))
            yield keys | row | {"method": SELECTED, "value": (1 + as_low) / (1 + len(draws))}


def null_table(null: Floats, sizes: NDArray[np.intp]) -> pd.DataFrame:
    numbers, columns = np.indices(null.shape).reshape(2, -1)
    return pd.DataFrame({"permutation": numbers, "size": sizes[columns], "pearson": null.ravel()})


def overlaps(members: Members) -> pd.DataFrame:
    """Returns the share of each subset that lies in each larger one, and its chance level."""
    rows = [
        (subset.sum(), larger.sum(), larger[subset].mean(), larger.mean())
        for subset, larger in combinations(members, 2)
    ]
    return pd.DataFrame(rows, columns=["size", "larger_size", "overlap", "chance"])


def class_shares(classes: pd.Series, members: Members) -> pd.DataFrame:
    """Returns each class's share of each subset. The last size is the whole pool."""
    classes = classes.astype("category")
    rows = [
        (subset.sum(), name, count / subset.sum())
        for subset in (*members, np.ones(len(classes), bool))
        for name, count in classes[subset].value_counts(sort=False).items()
    ]
    return pd.DataFrame(rows, columns=["size", "class_name", "share"])
