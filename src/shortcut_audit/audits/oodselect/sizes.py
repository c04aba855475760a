"""How large the subsets are, and how many of each class they hold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError

DEFAULT_SHARES = (0.05, 0.1, 0.25, 0.5, 0.75)
SMALLEST_DEFAULT = 10


def subset_sizes(asked: list[int] | None, pool: int, owner: str = "The zoo") -> NDArray[np.intp]:
    sizes = asked or [max(SMALLEST_DEFAULT, round(share * pool)) for share in DEFAULT_SHARES]
    if max(sizes) >= pool:
        raise AuditError(
            f"{owner} has {pool} labelled target samples, too few for OODSelect to choose "
            f"{max(sizes)}. Lower the `sizes`, or choose a larger target. A study can also leave "
            "`oodselect` out of its `audits`."
        )
    return np.unique(sizes)


@dataclass(frozen=True)
class Quotas:
    """How many samples each subset takes from each stratum: the classes, or the whole pool."""

    strata: list[slice | NDArray[np.intp]]
    counts: NDArray[np.intp]  # subsets x strata

    @classmethod
    def of(cls, sizes: NDArray[np.intp], classes: pd.Series | None = None) -> "Quotas":
        if classes is None:
            return cls([slice(None)], sizes[:, None])
        if classes.isna().any():
            raise AuditError("To keep the class shares, every sample of the zoo needs a label.")
        strata = list(classes.groupby(classes).indices.values())
        exact = np.outer(sizes, [len(stratum) for stratum in strata]) / len(classes)
        counts = exact.astype(np.intp)
        # The largest remainders take the places that are left.
        ranks = np.argsort(np.argsort(counts - exact, axis=1, kind="stable"), axis=1)
        return cls(strata, counts + (ranks < (sizes - counts.sum(axis=1))[:, None]))

    @property
    def sizes(self) -> NDArray[np.intp]:
        return self.counts.sum(axis=1)

    def repeated(self, times: int) -> "Quotas":
        return Quotas(self.strata, np.tile(self.counts, (times, 1)))

    def top(self, scores: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Selects the highest scores of each stratum.

        `scores` has a row for each subset, or one row that all subsets share.
        """
        scores = np.broadcast_to(scores, (len(self.counts), scores.shape[-1]))
        members = np.zeros(scores.shape, dtype=bool)
        for row, row_scores, counts in zip(members, scores, self.counts, strict=True):
            for stratum, count in zip(self.strata, counts, strict=True):
                row[stratum] = _highest(row_scores[stratum], count)
        return members


def _highest(scores: NDArray[np.floating], count: int) -> NDArray[np.bool_]:
    """Marks the `count` highest scores. Among ties, the first are taken."""
    cutoff = np.partition(scores, -count)[-count] if count else np.inf
    chosen = scores > cutoff
    chosen[np.flatnonzero(scores == cutoff)[: count - np.count_nonzero(chosen)]] = True
    return chosen
