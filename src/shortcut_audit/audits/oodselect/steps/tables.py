"""The steps that need no network: they assemble a zoo, search it, and describe a subset."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Comparison, SearchSettings, ZooSettings
from shortcut_audit.audits.oodselect.description import compared_rows, enrichment
from shortcut_audit.audits.oodselect.results import Selection, chosen_size, refusal
from shortcut_audit.audits.oodselect.runs import DISTANCES, checkpoints
from shortcut_audit.audits.oodselect.selection import select
from shortcut_audit.audits.oodselect.selection_files import (
    escape_formulas,
    subsets_in_pool,
    write_selections,
)
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import SOURCE, TARGET, predictions_table, write_predictions
from shortcut_audit.core.storage import Arrays
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out
from shortcut_audit.models.hub.fetching import file_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SubsetDescription:
    compared: pd.DataFrame
    enrichment: pd.DataFrame


def assemble_zoo(
    shift: Shift, settings: ZooSettings, samples: pd.DataFrame, shards: Sequence[Arrays]
) -> Zoo:
    """Turns the stored outputs of a zoo's runs into its matrix of right and wrong predictions."""
    source, pool = held_out(samples, shift)
    predictions = (
        (metadata, decisions(probabilities[: len(source)]), decisions(probabilities[len(source) :]))
        for metadata, probabilities in checkpoints(settings, shards)
    )
    return replace(Zoo.from_predictions(predictions, source, pool), distances=shards[0][DISTANCES])


def export_zoo(
    shift: Shift,
    settings: ZooSettings,
    samples: pd.DataFrame,
    shards: Sequence[Arrays],
    folder: Path,
) -> None:
    """Writes a zoo's predictions as the authors do: a folder per run, a CSV per checkpoint."""
    source, pool = held_out(samples, shift)
    scored = pd.concat([source, pool]).assign(path=lambda rows: escape_formulas(rows["path"]))
    domains = np.repeat([SOURCE, TARGET], [len(source), len(pool)])
    for metadata, probabilities in checkpoints(settings, shards):
        family = file_key(metadata["family"], metadata["family"])
        path = folder / family / f"{metadata['model_id']}_predictions.csv"
        write_predictions(predictions_table(scored, probabilities, domains, ["path"]), path)


def select_subsets(
    dataset: str,
    shift: str,
    search: SearchSettings,
    files: list[Path],
    seed: int,
    samples: pd.DataFrame,
    zoo: Zoo,
    selections: Path,
) -> Selection:
    """Runs OODSelect on the zoo of one shift."""
    selection = select(zoo, search, seed, subsets_in_pool(files, samples, zoo.samples), shift)
    if message := refusal(selection.summary):
        log.warning("%s", message)
    write_selections(selection.subsets, zoo.samples, dataset, selections)
    return selection


def describe_subset(
    shift: Shift,
    comparison: Comparison,
    seed: int,
    samples: pd.DataFrame,
    selection: Selection,
    images: NDArray[np.uint8] | None = None,
) -> SubsetDescription:
    """Chooses the samples that a subset is described from, and tests what it has more of."""
    size = None if refusal(selection.summary) else comparison.size or chosen_size(selection.summary)
    rows = compared_rows(samples, shift, selection.sample_ids(size), comparison)
    return SubsetDescription(
        rows[["sample_id", "path", "group_id", "_selected"]],
        enrichment(rows, images, seed).assign(shift=shift.key, size=size).astype({"size": "Int64"}),
    )
