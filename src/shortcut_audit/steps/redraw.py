"""Learns one attribute's look, and draws a fold's test images at each of its levels."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.review.redrawn import drawn_levels, drawn_name
from shortcut_audit.core.predictions import CLEAN, write_predictions
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.folds import fold_view
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.stored import Stored
from shortcut_audit.generators.artefacts import reference_patches, strangest_places
from shortcut_audit.generators.balanced import train_balanced_generator
from shortcut_audit.generators.store import distances_l1
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.readers import train_across
from shortcut_audit.study.base import Device
from shortcut_audit.study.generators import Learned
from shortcut_audit.study.models import Recipe

# Of each level, in each fold.
LOOKED_AT = 100


def main(
    name: str,
    fold: int,
    categorical: list[str],
    generator: Learned,
    judge: Recipe,
    label_judge: Recipe,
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
    table, levels = fold_view(whole, fold), drawn_levels(whole, name, categorical)
    table = table.assign(**{name: levels.astype("str")}, _level=levels.codes)[levels.notna()]
    rows, moved = table[table["split"] == "test"], np.zeros(0)
    positions = rows.index.to_numpy()
    if len(rows):
        looks = []
        drawer = train_balanced_generator(table, array, name, generator, seed, place)
        edits, moved = dict[str, Stored | None]({CLEAN: None}), np.zeros(len(rows))
        for number, level in enumerate(levels.categories):
            file, same = folder / f"{drawn_name(number)}.npy", (rows[name] == level).to_numpy()
            blocks = drawer.counterfactuals(
                array, rows[[name]], rows[[name]].assign(**{name: level})
            )
            write_images(blocks, (len(rows), *array.shape[1:]), file)
            edits[file.stem] = Stored(made := open_images(file), array, positions)
            looks.append(_looks(table, name, level, array, made, seed, place))
            moved[same] = np.array(distances_l1(made, (array[row] for row in positions)))[same]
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
        for role, (own, classes, recipe, pixels, weights) in readers.items():
            seen = open_images(pixels)
            reader, _ = train_across(
                own, own["_level"], classes, seen, recipe, seed, place, weights
            )
            for test, edit in edits.items():
                read = predict(reader, Condition(seen, positions, edit))
                write_predictions(own.loc[positions], read, folder / role / f"{test}.csv")
    listed = rows[["sample_id"]].assign(row=positions, level=rows[name], null_edit_l1=moved)
    write_table(listed, folder / "rows.parquet")


def _looks(
    table: pd.DataFrame,
    name: str,
    level: str,
    images: NDArray[np.uint8],
    made: NDArray[np.uint8],
    seed: int,
    device: torch.device,
) -> pd.DataFrame:
    """Artefact scores at one level: of its real test images, and of the others drawn as it."""
    rows, trained = (table[table["split"] == split] for split in ("test", "train"))
    reference = reference_patches(images, trained.index[trained[name] == level], seed, device)
    shown = rows.sort_values("sample_id").groupby(name).head(LOOKED_AT)
    real, others = (shown.index[(shown[name] == level) == own].to_numpy() for own in (True, False))
    edited = strangest_places(images, others, reference, made[rows.index.get_indexer(others)])
    found = pd.concat([strangest_places(images, real, reference), edited])
    return found.assign(row=found.index, level=rows[name], drawn=level)
