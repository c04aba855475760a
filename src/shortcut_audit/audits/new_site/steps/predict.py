"""Scores the reference and the new site with a model that can be run."""

from pathlib import Path

import pandas as pd

from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.audits.new_site.domains import scored_rows
from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict


def main(
    site: Site, device: Device, checkpoint: Path, samples: Path, images: Path, predictions: Path
) -> None:
    rows = scored_rows(read_table(samples), site)
    if rows.empty:
        write_predictions(pd.DataFrame(columns=["sample_id"]), predictions)
        return
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    probabilities = predict(classifier, Condition(open_images(images), rows.index.to_numpy()))
    write_predictions(predictions_table(rows, probabilities), predictions)
