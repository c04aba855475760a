"""Learns one attribute's look, and draws a fold's test images at other levels of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shortcut_audit.audits.review.config import Redrawing
from shortcut_audit.audits.review.counterfactuals import drawn_levels, drawn_name, drawn_pairs
from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.folds import fold_view
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.stored import Stored
from shortcut_audit.generators.artefacts import reference_patches, strangest_places
from shortcut_audit.generators.balanced import train_balanced_generator
from shortcut_audit.generators.config import Learned
from shortcut_audit.generators.store import distances_l1
from shortcut_audit.models.attribute_classifiers import train_across
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import predict

# Of each level, in each fold.
LOOKED_AT = 100


def main(
    redrawing: Redrawing,
    fold: int,
    generator: Learned,
    judge: ModelConfig,
    label_judge: ModelConfig,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    judge_images: Path,
    label_images: Path,
    folder: Path,
    judge_weights: Path | None = None,
    label_weights: Path | None = None,
) -> None:
    whole, array, place = read_table(samples), open_images(images), resolve_device(device)
    name, levels = redrawing.attribute, drawn_levels(whole, redrawing)
    table = fold_view(whole, fold).assign(**{name: levels.astype("str")}, _level=levels.codes)
    table, pairs = table[levels.notna()], drawn_pairs(levels.categories, redrawing)
    rows = table[table["split"] == "test"]
    listed = rows[["sample_id"]].assign(row=rows.index, level=rows[name], null_edit_l1=np.nan)
    if len(rows) and pairs:
        drawer, looks = train_balanced_generator(table, array, name, generator, seed, place), []
        edits: dict[str, Stored | None] = {CLEAN: None}
        for number, level in enumerate(levels.categories):
            starts = [start for pair, edited in pairs.items() if level in pair for start in edited]
            file = folder / f"{drawn_name(number)}.npy"
            listed[file.stem] = rows[name].isin(starts)
            drawn = rows.loc[listed[file.stem], [name]]
            blocks = drawer.counterfactuals(array, drawn, drawn.assign(**{name: level}))
            write_images(blocks if len(drawn) else iter([]), (len(drawn), *array.shape[1:]), file)
            edits[file.stem] = made = Stored(open_images(file), array, drawn.index.to_numpy())
            looks.append(_looks(table, name, level, made, seed, place))
            moved = pd.Series(
                distances_l1(made.generated, (array[n] for n in made.rows)), made.rows
            )
            listed.loc[rows[name] == level, "null_edit_l1"] = moved.astype(float)
        write_table(pd.concat(looks), folder / "looks.parquet")
        swapped = table.assign(label=table["_level"], _level=table["label"])
        readers = {
            "judge": (swapped, list(levels.categories), judge, judge_images, judge_weights),
            "label": (
                table,
                class_names(whole),
                label_judge,
                label_images,
                label_weights,
            ),
        }
        for role, (own, classes, config, pixels, weights) in readers.items():
            seen = open_images(pixels)
            reader, _ = train_across(
                own, own["_level"], classes, seen, config, seed, place, weights
            )
            for test, edit in edits.items():
                positions = edit.rows if edit else rows.index.to_numpy()
                read = predict(reader, Condition(seen, positions, edit))
                write_predictions(
                    predictions_table(own.loc[positions], read), folder / role / f"{test}.csv"
                )
    write_table(listed, folder / "rows.parquet")


def _looks(
    table: pd.DataFrame, name: str, level: str, made: Stored, seed: int, device: torch.device
) -> pd.DataFrame:
    """Artefact scores at one level: of its real test images, and of the others drawn as it."""
    rows, trained = (table[table["split"] == split] for split in ("test", "train"))
    images, shown = made.originals, rows.sort_values("sample_id").groupby(name).head(LOOKED_AT)
    real = shown.index[shown[name] == level].to_numpy()
    others = shown.index[(shown[name] != level) & shown.index.isin(made.rows)].to_numpy()
    reference = reference_patches(images, trained.index[trained[name] == level], seed, device)
    drawn = made.generated[np.searchsorted(made.rows, others)]
    edited = strangest_places(images, others, reference, drawn)
    found = pd.concat([strangest_places(images, real, reference), edited])
    return found.assign(row=found.index, level=rows[name], drawn=level)
