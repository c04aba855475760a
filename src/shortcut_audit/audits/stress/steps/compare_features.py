"""Places a shift's real and generated images in each model's features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.audits.stress.features import (
    KEYS,
    Cloud,
    closed_distances,
    principal_components,
)
from shortcut_audit.audits.stress.scores import Resampling
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST, stressed_name
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import embedded, stressed_rows
from shortcut_audit.generators.store import COUNTERFACTUAL


def main(
    shift: Shift,
    runs: list[dict[str, Any]],
    generators: list[str],
    seed: int,
    samples: Path,
    features: Sequence[Path],
    realism: Path,
    components: Path,
) -> None:
    table = read_table(samples)
    domains, resampling = stressed_rows(table, shift), Resampling.of(table, seed)
    tests = [(SOURCE_TEST, None), (REAL_TARGET, None), *((COUNTERFACTUAL, g) for g in generators)]
    rows, placed = [], []
    for keys, folder in zip(runs, features, strict=True):
        clouds = {
            (test, generator): Cloud(
                embedded(domains.get(test, domains[SOURCE_TEST])),
                np.load(folder / f"{stressed_name(test, generator)}.npy").astype(np.float64),
            )
            for test, generator in tests
        }
        rows += [keys | {"shift": shift.key} | row for row in closed_distances(resampling, clouds)]
        placed.append(principal_components(clouds).assign(**keys, shift=shift.key))
    write_table(summary_table(rows, KEYS), realism)
    write_table(pd.concat(placed), components)
