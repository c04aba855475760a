"""The steps of the marker benchmark that need torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.audits.shortcut.energy import heat_maps
from shortcut_audit.audits.shortcut.mapping import mapped_evidence
from shortcut_audit.audits.shortcut.scores import states_table
from shortcut_audit.audits.shortcut.triplets import triplet_panels
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import CLEAN, marked_name, predictions_table, probabilities_in
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Arrays, Frames, PredictionTables, save
from shortcut_audit.core.wording import where
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.data.samples import class_names, examples_of, labelled
from shortcut_audit.edits.config import Marker, Rates
from shortcut_audit.edits.injection import marked_label, require_visible
from shortcut_audit.edits.markers import Stamp, marker_edits
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import CPU, resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier, save_classifier
from shortcut_audit.models.training import Examples, train

# This many images show whether a marker is visible in most.
CHECKED_IMAGES = 64
# This many fill a row of the page.
SHOWN_IMAGES = 8
# The page shrinks larger pictures anyway.
MAX_PANEL_SIZE = 224


def show_markers(
    markers: list[Marker], samples: pd.DataFrame, images: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Stamps test images through the models' own pixel path, and checks that the markers show.

    The result is (1 + markers) x examples x C x H x W, with the unmarked images first.
    """
    rows = examples_of(labelled(samples, "test"), CHECKED_IMAGES).index.to_numpy()
    conditions = (Condition(images, rows, edit) for edit in marker_edits(markers, samples).values())
    shown = np.stack([to_uint8(c.batch(np.arange(len(rows)), CPU)) for c in conditions])
    for marker, marked in zip(markers, shown[1:], strict=True):
        require_visible(marker.name, shown[0], marked)
    return shown[:, :SHOWN_IMAGES]


def train_marked(
    config: ModelConfig,
    markers: list[Marker],
    marked_class: str | None,
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    checkpoint: Path,
    injection: pd.DataFrame | None = None,
    weights: Path | None = None,
) -> Frames:
    """Trains a classifier with a marker on the injected images, and tracks its states.

    An `injection` comes with one marker. The unmarked model is tracked under every marker.
    """
    classes, test, planted = class_names(samples), labelled(samples, "test"), None
    if injection is not None:
        planted = Stamp(markers[0], samples, injection["marked"].to_numpy())
    classifier = new_classifier(config, classes, images.shape, seed, weights)
    classifier.to(resolve_device(device))
    edits = marker_edits(markers, samples).values()
    conditions = [Condition(images, test.index.to_numpy(), edit) for edit in edits]
    checkpointer = Checkpointer("classifier")
    tracked: list[torch.Tensor] = checkpointer.notes("decisions", [])

    def track() -> None:
        predicted = [decisions(predict(classifier, condition)) for condition in conditions]
        tracked.append(torch.tensor(np.array(predicted)))

    training, validation = (Examples.of(samples, s, images, planted) for s in ("train", "val"))
    history = train(classifier, training, validation, config.training, seed, track, checkpointer)
    save_classifier(classifier, checkpoint)
    label = marked_label(classes, marked_class)
    states = pd.concat(
        states_table(test, clean, marked, label).assign(marker=marker.name, epoch=epoch)
        for epoch, (clean, *stamped) in enumerate(torch.stack(tracked).numpy(), start=1)
        for marker, marked in zip(markers, stamped, strict=True)
    )
    return {"history": history, "states": states}


def predict_marked(
    markers: list[Marker],
    device: Device,
    checkpoint: Path,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
) -> PredictionTables:
    """Scores the validation and test images without a marker, and with each marker."""
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    held_out = samples.query("split != 'train'")
    rows = held_out.index.to_numpy()
    return {
        name: predictions_table(held_out, predict(classifier, Condition(images, rows, edit)))
        for name, edit in marker_edits(markers, samples).items()
    }


def map_evidence(
    markers: list[Marker],
    marked_class: str | None,
    stop_early: bool,
    device: Device,
    checkpoint: Path,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    masks: NDArray[np.uint8],
    maps: Path,
) -> None:
    """Stores Grad-CAM of the test images without and with each marker, and the maps' energies."""
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    label = marked_label(class_names(samples), marked_class)
    cams, energies = mapped_evidence(classifier, samples, images, masks, markers, label, stop_early)
    save(Arrays, cams, maps)
    save(Frames, {"energies": energies}, maps)


def show_triplets(
    runs: list[Run],
    pairs: list[tuple[str, str]],
    markers: list[Marker],
    marked_class: str | None,
    samples: pd.DataFrame,
    images: Sequence[NDArray[np.uint8]],
    predictions: Sequence[PredictionTables],
    maps: Sequence[Arrays],
    energies: Sequence[Frames],
) -> Mapping[str, pd.DataFrame | NDArray[np.uint8]]:
    """Chooses the triplets' images, and renders them as their models receive them."""
    label, test = marked_label(class_names(samples), marked_class), labelled(samples, "test")
    scored = {}
    for run, predicted, mapped in zip(runs, predictions, energies, strict=True):
        run_energies = where(mapped["energies"], marker=run.marker).set_index("sample_id")
        scored[run] = test[["sample_id", "label"]].join(run_energies, on="sample_id")
        for column, name in (("p_clean", CLEAN), ("p_marked", marked_name(run.marker))):
            scored[run][column] = probabilities_in(predicted[name], test)[:, label]
    is_mapped = np.all([table["map_side"].notna() for table in scored.values()], axis=0)
    panels = triplet_panels({run: table[is_mapped] for run, table in scored.items()}, pairs, label)

    edits = marker_edits(markers, samples)
    size = min(max(array.shape[-1] for array in images), MAX_PANEL_SIZE)
    positions = test.set_index("sample_id").index.get_indexer(panels["sample_id"])
    shown = np.zeros((len(panels), 4, size, size), np.uint8)
    for panel, position, layers in zip(panels.itertuples(), positions, shown, strict=True):
        rates = Rates(panel.inject_p, panel.other_p)
        number = runs.index(Run(panel.model, panel.seed, panel.marker, rates))
        name = marked_name(panel.marker) if panel.marked else CLEAN
        condition = Condition(images[number], test.index.to_numpy(), edits[name])
        image = condition.batch(np.array([position]), CPU)
        layers[:3] = to_uint8(interpolate(image, size, mode="area"))[0]
        heat = heat_maps(maps[number][name][[position]], size)
        layers[3] = np.round(255 * np.nan_to_num(heat[0]))
    return {"panels": panels, "panel_images": shown}
