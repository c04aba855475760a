"""Which groups fit a repair, which choose it, and which judge it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.folds import fold_of
from shortcut_audit.data.samples import labelled

Mask = NDArray[np.bool_]
FOLDS, ONE_IN_CHOOSING, MOST_IMAGES = 4, 3, 20_000


@dataclass(frozen=True)
class Parts:
    # The samples, with only the groups that judge the repair in the test split.
    samples: pd.DataFrame
    # Whether the model was trained on the training split. It then looks too good there.
    is_in_sample: bool

    @classmethod
    def of(
        cls,
        samples: pd.DataFrame,
        divides: bool,
        is_trained: bool,
        searched: pd.Series | None = None,
    ) -> "Parts":
        """Half of a divided test split fits and chooses. It includes what discovery searched."""
        if not divides:
            return cls(samples, is_trained)
        test = samples[samples["split"] == "test"]
        first = test["sample_id"].isin([] if searched is None else searched)
        lots = test["group_id"].map({g: seed_for("repair", g) for g in test["group_id"].unique()})
        order = pd.DataFrame({"later": ~first, "lot": lots}).sort_values(["later", "lot"]).index
        taken = test["group_id"][order[: max(len(test) // 2, first.sum())]]
        split = np.where(test["group_id"].isin(taken), "train", "test")
        # The other splits have no candidates and no counterfactuals, and take no part.
        unused = samples.assign(split="unused")
        unused.loc[test.index, "split"] = split
        return cls(unused, False)

    @property
    def pool(self) -> pd.DataFrame:
        """The images that fit and choose."""
        rows = labelled(self.samples, "train", "val")
        return rows.sort_values("sample_id").head(MOST_IMAGES).sort_index()

    @property
    def judged(self) -> pd.DataFrame:
        return labelled(self.samples, "test")

    def held_out(self, cross_fits: bool) -> list[Mask]:
        """For each fit, the pool's images that it does not see and is scored on."""
        pool = self.pool
        if self.is_in_sample:
            return [(pool["split"] == "val").to_numpy()]
        folds = fold_of(pool, FOLDS if cross_fits else ONE_IN_CHOOSING, "choosing").to_numpy()
        return [folds == fold for fold in range(FOLDS if cross_fits else 1)]
