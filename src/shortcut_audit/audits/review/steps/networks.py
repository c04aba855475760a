"""The review's steps that run a network."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.review.config import CounterfactualSpec, Editing
from shortcut_audit.audits.review.counterfactuals import (
    counterfactual_levels,
    counterfactual_name,
    counterfactual_pairs,
)
from shortcut_audit.audits.review.inference import edited_scores
from shortcut_audit.audits.review.results import EditedScores, Fold
from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import PredictionTables
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.domains import fold_view
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.generators.artefacts import anomaly_scores, reference_patches
from shortcut_audit.generators.config import Learned
from shortcut_audit.generators.learned import fit_balanced_generator
from shortcut_audit.generators.store import distances_l1
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.forward_pass import ForwardPass, NetworkClassifier, pass_over_tested
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.training import train_across

# This many images of each level get artefact scores, in each fold.
ARTEFACT_IMAGES = 100


@dataclass(frozen=True)
class FirstPass:
    predictions: PredictionTables
    forward_pass: ForwardPass


def predict_tested(
    checkpoint: Path, device: Device, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> FirstPass:
    """Shows the model each test image once, for its scores and its features."""
    network = load_classifier(checkpoint).to(resolve_device(device))
    forward_pass = pass_over_tested(network, samples, images)
    rows = samples[samples["split"] == "test"]
    table = predictions_table(rows, network.probabilities(torch.from_numpy(forward_pass.outputs)))
    return FirstPass({CLEAN: table}, forward_pass)


def predict_edited(
    cohort: Cohort,
    classifier: NetworkClassifier,
    settings: Editing,
    counterfactuals: Sequence[Path] = (),
) -> EditedScores:
    """`counterfactuals` has folders that end in <attribute>/<fold>."""
    edited, parts = edited_scores(cohort, classifier, settings), defaultdict(list)
    for folder in counterfactuals:
        fold, network = Fold.from_path(folder), classifier.network
        listed = fold.tables["rows"]
        for stem, generated in fold.images.items():
            rows = listed.loc[listed[stem], "row"].to_numpy()
            stored = StoredCounterfactuals(generated, cohort.images, rows, network.zooms)
            scores = predict(network, Condition(classifier.images, rows, stored))
            table = predictions_table(cohort.samples.loc[rows], scores)
            parts[f"redrawn/{folder.parent.name}/{stem}"].append(table)
    redrawn = {name: pd.concat(tables) for name, tables in parts.items()}
    return replace(edited, predictions={**edited.predictions, **redrawn})


@dataclass(frozen=True)
class Verifier:
    """A classifier that is trained to check the counterfactuals, with its own size of images."""

    config: ModelConfig
    images: NDArray[np.uint8]
    weights: Path | None = None


def redraw(
    spec: CounterfactualSpec,
    fold: int,
    generator: Learned,
    judge: Verifier,
    label_judge: Verifier,
    seed: int,
    device: Device,
    cohort: Cohort,
    folder: Path,
) -> None:
    """Learns one attribute's appearance, and generates counterfactuals of a fold's test images."""
    whole, array, torch_device = cohort.samples, cohort.images, resolve_device(device)
    name, levels = spec.attribute, counterfactual_levels(whole, spec)
    table = fold_view(whole, fold).assign(**{name: levels.astype("str")}, _level=levels.codes)
    table, pairs = table[levels.notna()], counterfactual_pairs(levels.categories, spec)
    rows = table[table["split"] == "test"]
    listed = rows[["sample_id"]].assign(row=rows.index, level=rows[name], null_edit_l1=np.nan)
    files = {counterfactual_name(number): level for number, level in enumerate(levels.categories)}
    files = files if len(rows) and pairs else {}
    if files:
        trained = fit_balanced_generator(table, array, name, generator, seed, torch_device)
        looks = []
        edits: dict[str, StoredCounterfactuals | None] = {CLEAN: None}
        for stem, level in files.items():
            starts = [start for pair, edited in pairs.items() if level in pair for start in edited]
            listed[stem], file = rows[name].isin(starts), folder / f"{stem}.npy"
            originals = rows.loc[listed[stem], [name]]
            blocks = trained.counterfactuals(array, originals, originals.assign(**{name: level}))
            shape, positions = (len(originals), *array.shape[1:]), originals.index.to_numpy()
            write_images(blocks if len(originals) else iter([]), shape, file)
            edits[stem] = stored = StoredCounterfactuals(open_images(file), array, positions)
            looks.append(_artefact_scores(table, name, level, stored, seed, torch_device))
            distances = distances_l1(stored.generated, (array[n] for n in positions))
            listed.loc[rows[name] == level, "null_edit_l1"] = pd.Series(distances, positions, float)
        write_table(pd.concat(looks), folder / "looks.parquet")
        swapped = table.assign(label=table["_level"], _level=table["label"])
        verifiers = {
            "judge": (judge, swapped, list(levels.categories)),
            "label": (label_judge, table, class_names(whole)),
        }
        for role, (verifier, role_table, classes) in verifiers.items():
            learned = role_table, role_table["_level"], classes, verifier.images, verifier.config
            classifier, _ = train_across(*learned, seed, torch_device, verifier.weights)
            for test, edit in edits.items():
                positions = edit.rows if edit else rows.index.to_numpy()
                probabilities = predict(classifier, Condition(verifier.images, positions, edit))
                predictions = predictions_table(role_table.loc[positions], probabilities)
                write_predictions(predictions, folder / role / f"{test}.csv")
    write_table(listed, folder / "rows.parquet")
    drawn = pd.DataFrame(list(files.items()), columns=["file", "level"])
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
