"""Selections as CSV files in the layout of OODSelect's authors."""

from pathlib import Path

import pandas as pd

from shortcut_audit.core.files import atomic
from shortcut_audit.core.predictions import SOURCE, TARGET


def write_selections(
    subsets: pd.DataFrame, samples: pd.DataFrame, dataset: str, folder: Path
) -> None:
    known = samples[["sample_id", "path", "label"]]
    for size, subset in subsets.merge(known, on="sample_id").groupby("size"):
        paths = subset["path"]
        table = subset[["rank"]].assign(
            # A spreadsheet would run '=x.png' as a formula; './=x.png' is the same file.
            file_path=paths.mask(paths.str.match(r"[=+\-@\s]"), "./" + paths),
            label=subset["label"],
            selection_score=subset["score"],
            dataset=dataset,
            train_idxs=SOURCE,
            test_idx=TARGET,
            num_ood_samples=size,
        )
        with atomic(folder / f"selected_files_{dataset}_{SOURCE}_{TARGET}_{size}.csv") as scratch:
            table.to_csv(scratch, index=False)
