"""Trains a shard of a shift's zoo as linear heads on one backbone's stored features."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shortcut_audit.audits.oodselect.distances import DISTANCES, source_distances
from shortcut_audit.audits.oodselect.runs import plan_run
from shortcut_audit.audits.oodselect.zoo_config import Schedule
from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out, source_rows
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.heads import Head, StandardisedFeatures, head_epochs, head_probabilities


def main(
    shift: Shift,
    schedule: Schedule,
    names: list[str],
    seed: int,
    device: Device,
    samples: Path,
    features: Path,
    predictions: Path,
) -> None:
    table, stored, heads = read_table(samples), np.load(features, mmap_mode="r"), []
    trained, (source, pool) = labelled(source_rows(table, shift), "train"), held_out(table, shift)
    for run in (plan_run(name, None, schedule, seed) for name in names):
        run_samples = run.share_of(trained)
        rows = run_samples.index.to_numpy()
        heads.append(Head(run.seed, run.training, rows, labels_of(run_samples), run.feature_share))
    scaled = StandardisedFeatures(stored, trained.index.to_numpy(), resolve_device(device))
    weights = torch.stack([*head_epochs(scaled, heads, len(class_names(table)))], dim=1)
    scored = pd.concat([source, pool]).index.to_numpy()
    for name, head_weights in zip(names, weights, strict=True):
        write_array(head_probabilities(scaled, head_weights, scored), predictions / f"{name}.npy")
    write_array(source_distances(stored[scored], len(source)), predictions / DISTANCES)
