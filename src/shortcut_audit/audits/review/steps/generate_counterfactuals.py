"""Learns one attribute's look, and generates counterfactuals of a fold's test images."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.counterfactuals import (
    counterfactual_levels,
    counterfactual_name,
    counterfactual_pairs,
)
from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.domains import fold_view
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.generators.artefacts import anomaly_scores, reference_patches
from shortcut_audit.generators.config import Learned
from shortcut_audit.generators.learned import fit_balanced_generator
from shortcut_audit.generators.store import distances_l1
from shortcut_audit.models.attribute_classifiers import train_across
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import predict

# This many images of each level get artefact scores, in each fold.
ARTEFACT_IMAGES = 100


def main(
    spec: CounterfactualSpec,
    fold: int,
    generator: Learned,
    attribute_classifier: ModelConfig,
    label_classifier: ModelConfig,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    attribute_images: Path,
    label_images: Path,
    folder: Path,
    attribute_weights: Path | None = None,
    label_weights: Path | None = None,
) -> None:
    whole, array, torch_device = read_table(samples), open_images(images), resolve_device(device)
    name, levels = spec.attribute, counterfactual_levels(whole, spec)
    table = fold_view(whole, fold).assign(**{name: levels.astype("str")}, _level=levels.codes)
    table, pairs = table[levels.notna()], counterfactual_pairs(levels.categories, spec)
    rows = table[table["split"] == "test"]
    listed = rows[["sample_id"]].assign(row=rows.index, level=rows[name], null_edit_l1=np.nan)
    if len(rows) and pairs:
        trained_generator = fit_balanced_generator(
            table, array, name, generator, seed, torch_device
        )
        looks = []
        edits: dict[str, StoredCounterfactuals | None] = {CLEAN: None}
        for number, level in enumerate(levels.categories):
            starts = [start for pair, edited in pairs.items() if level in pair for start in edited]
            file = folder / f"{counterfactual_name(number)}.npy"
            listed[file.stem] = rows[name].isin(starts)
            originals = rows.loc[listed[file.stem], [name]]
            blocks = trained_generator.counterfactuals(
                array, originals, originals.assign(**{name: level})
            )
            write_images(
                blocks if len(originals) else iter([]), (len(originals), *array.shape[1:]), file
            )
            edits[file.stem] = stored = StoredCounterfactuals(
                open_images(file), array, originals.index.to_numpy()
            )
            looks.append(_artefact_scores(table, name, level, stored, seed, torch_device))
            distances = pd.Series(
                distances_l1(stored.generated, (array[n] for n in stored.rows)), stored.rows
            )
            listed.loc[rows[name] == level, "null_edit_l1"] = distances.astype(float)
        write_table(pd.concat(looks), folder / "looks.parquet")
        swapped = table.assign(label=table["_level"], _level=table["label"])
        classifiers = {
            "judge": (
                swapped,
                list(levels.categories),
                attribute_classifier,
                attribute_images,
                attribute_weights,
            ),
            "label": (
                table,
                class_names(whole),
                label_classifier,
                label_images,
                label_weights,
            ),
        }
        for role, (role_table, classes, config, pixels, weights) in classifiers.items():
            role_images = open_images(pixels)
            classifier, _ = train_across(
                role_table,
                role_table["_level"],
                classes,
                role_images,
                config,
                seed,
                torch_device,
                weights,
            )
            for test, edit in edits.items():
                positions = edit.rows if edit else rows.index.to_numpy()
                probabilities = predict(classifier, Condition(role_images, positions, edit))
                write_predictions(
                    predictions_table(role_table.loc[positions], probabilities),
                    folder / role / f"{test}.csv",
                )
    write_table(listed, folder / "rows.parquet")
    stems = {counterfactual_name(n): level for n, level in enumerate(levels.categories)}
    drawn = pd.DataFrame(
        [pair for pair in stems.items() if pair[0] in listed], columns=["file", "level"]
    )
    write_table(drawn, folder / "levels.parquet")


def _artefact_scores(
    table: pd.DataFrame,
    name: str,
    level: str,
    stored: StoredCounterfactuals,
    seed: int,
    device: torch.device,
) -> pd.DataFrame:
    """Artefact scores at one level: of its real test images, and of its counterfactuals."""
    rows, trained = (table[table["split"] == split] for split in ("test", "train"))
    images = stored.originals
    shown = rows.sort_values("sample_id").groupby(name).head(ARTEFACT_IMAGES)
    real = shown.index[shown[name] == level].to_numpy()
    others = shown.index[(shown[name] != level) & shown.index.isin(stored.rows)].to_numpy()
    reference = reference_patches(images, trained.index[trained[name] == level], seed, device)
    generated = stored.generated[np.searchsorted(stored.rows, others)]
    edited = anomaly_scores(images, others, reference, generated)
    scores = pd.concat([anomaly_scores(images, real, reference), edited])
    return scores.assign(row=scores.index, level=rows[name], drawn=level)
