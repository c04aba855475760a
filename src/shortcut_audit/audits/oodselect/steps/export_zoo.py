"""Writes a zoo's predictions as OODSelect's authors do: a folder per run, a CSV per checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.files.selections import inert
from shortcut_audit.audits.oodselect.files.shards import checkpoints
from shortcut_audit.audits.oodselect.zoo_config import Zoo
from shortcut_audit.core.predictions import SOURCE, TARGET, predictions_table, write_predictions
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out
from shortcut_audit.models.hub.fetching import file_key


def main(shift: Shift, settings: Zoo, samples: Path, shards: Sequence[Path], folder: Path) -> None:
    source, pool = held_out(read_table(samples), shift)
    scored = pd.concat([source, pool]).assign(path=lambda rows: inert(rows["path"]))
    domains = np.repeat([SOURCE, TARGET], [len(source), len(pool)])
    for checkpoint in checkpoints(settings, shards):
        family = file_key(checkpoint.metadata["family"], checkpoint.metadata["family"])
        path = folder / family / f"{checkpoint.metadata['model_id']}_predictions.csv"
        write_predictions(
            predictions_table(scored, checkpoint.probabilities, domains, ["path"]), path
        )
