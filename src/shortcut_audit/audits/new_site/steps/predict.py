"""Scores the reference and the new site with a model that can be run."""

from pathlib import Path

import pandas as pd
import torch

from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.audits.new_site.domains import scored_rows
from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import arrays_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import probabilities_of, raw_outputs


def main(
    site: Site,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    predictions: Path,
    reading: Path | None = None,
) -> None:
    """With the `reading` of the test images, the model is run only on the others."""
    rows = scored_rows(table := read_table(samples), site)
    if rows.empty:
        write_predictions(pd.DataFrame(columns=["sample_id"]), predictions)
        return
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    tested = table.index[table["split"] == "test"]
    known = [pd.DataFrame(arrays_in(reading)["outputs"], tested)] if reading else []
    if len(new := rows.index.difference(tested if reading else [])):
        condition = Condition(open_images(images), new.to_numpy())
        known.append(pd.DataFrame(raw_outputs(classifier, condition).numpy(), new))
    outputs = torch.tensor(pd.concat(known).loc[rows.index].to_numpy())
    write_predictions(predictions_table(rows, probabilities_of(classifier, outputs)), predictions)
