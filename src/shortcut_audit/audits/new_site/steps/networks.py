"""Scores the reference and the new site with a model that can be run."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.audits.new_site.inputs import scored_rows
from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Arrays, PredictionTable
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import raw_outputs


def predict(
    site: Site,
    device: Device,
    checkpoint: Path,
    samples: pd.DataFrame,
    images: np.ndarray,
    forward_pass: Arrays | None = None,
) -> PredictionTable:
    """With the `forward_pass` of the test images, the model is run only on the others."""
    if (rows := scored_rows(samples, site)).empty:
        return pd.DataFrame(columns=["sample_id"])
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    tested = samples.index[samples["split"] == "test"]
    known = [pd.DataFrame(forward_pass["outputs"], tested)] if forward_pass else []
    if len(new := rows.index.difference(tested if forward_pass else [])):
        outputs = raw_outputs(classifier, Condition(images, new.to_numpy()))
        known.append(pd.DataFrame(outputs.numpy(), new))
    outputs = torch.tensor(pd.concat(known).loc[rows.index].to_numpy())
    return predictions_table(rows, classifier.probabilities(outputs))
