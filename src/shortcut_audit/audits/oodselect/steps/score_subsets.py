"""Scores the study's models on a shift's whole pool, its selected subset, and selection files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shortcut_audit.audits.oodselect.evidence import SELECTED
from shortcut_audit.audits.oodselect.files.selections import subsets_in_pool
from shortcut_audit.audits.oodselect.scoring import KEYS, subset_scores
from shortcut_audit.audits.oodselect.verdict import chosen_size, refusal
from shortcut_audit.core.predictions import TARGET, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict


def main(
    shift: Shift,
    runs: list[Row],
    files: list[Path],
    seed: int,
    device: Device,
    samples: Path,
    selection: Sequence[Path],
    checkpoints: Sequence[Path],
    images: Sequence[Path],
    predictions: Path,
    scores: Path,
) -> None:
    """`checkpoints` and `images` have a file for each of the `runs`."""
    table, rows = read_table(samples), []
    pool = held_out(table, shift)[1]
    subsets = {"all": np.ones(len(pool), bool), **subsets_in_pool(files, table, pool)}
    summary, ranked = map(read_table, selection)
    if not refusal(summary):
        chosen = ranked.loc[ranked["size"] == chosen_size(summary), "sample_id"]
        subsets[SELECTED] = pool["sample_id"].isin(chosen).to_numpy()
    for run, checkpoint, array in zip(runs, checkpoints, images, strict=True):
        classifier = load_classifier(checkpoint).to(resolve_device(device))
        outputs = predict(classifier, Condition(open_images(array), pool.index.to_numpy()))
        file = predictions / run["model"] / f"seed-{run['seed']}.csv"
        write_predictions(predictions_table(pool, outputs, TARGET), file)
        rows += [run | row for row in subset_scores(pool, outputs, subsets, seed)]
    write_table(summary_table(rows, KEYS).assign(shift=shift.key), scores)
