"""Trains attribute classifiers, label classifiers and the predictors that guide fine-tuning."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import target_is_labelled
from shortcut_audit.data.samples import class_names, in_source, in_target
from shortcut_audit.data.variables import Variable
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.torch_classifier import TorchClassifier, new_classifier
from shortcut_audit.models.training import Examples, train


def train_attribute_classifier(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    variable: Variable,
    values: pd.Series,
    config: ModelConfig,
    seed: int,
    device: torch.device,
    weights: Path | None = None,
) -> tuple[TorchClassifier, pd.DataFrame]:
    """Trains on the real training images of all domains. Returns the network and its history."""
    rows, settings = samples.assign(label=variable.labels(values)), config.training
    examples, validation = (Examples.of(rows, split, images) for split in ("train", "val"))
    if not variable.levels:
        targets = variable.targets(values.loc[examples.condition.rows])
        examples = Examples(examples.condition, examples.labels, targets)
        # Counting all points of the grid alike would hand training over to a few outliers.
        settings = settings.model_copy(update={"balanced": False, "keep": "last"})
    classifier = new_classifier(config, variable.classes, images.shape, seed, weights).to(device)
    return classifier, train(classifier, examples, validation, settings, seed)


def train_label_classifier(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    shift: Shift,
    config: ModelConfig,
    seed: int,
    device: torch.device,
    weights: Path | None = None,
) -> tuple[TorchClassifier, pd.DataFrame]:
    """Trains on the source domain, and on the target domain too if the target has labels."""
    target, classes = in_target(samples, shift), class_names(samples)
    rows = samples[in_source(samples, shift) | (target & target_is_labelled(samples, shift))]
    return train_across(rows, target, classes, images, config, seed, device, weights)


def train_across(
    rows: pd.DataFrame,
    domains: pd.Series,
    classes: list[str],
    images: NDArray[np.uint8],
    config: ModelConfig,
    seed: int,
    device: torch.device,
    weights: Path | None = None,
) -> tuple[TorchClassifier, pd.DataFrame]:
    """Draws each label equally often in each domain, so that the domain does not predict it."""
    examples, validation = (Examples.of(rows, split, images) for split in ("train", "val"))
    domain_ids = domains[examples.condition.rows].to_numpy(np.intp)
    one_hot = np.eye(len(classes), dtype=np.float32)[examples.labels]
    examples = Examples(
        examples.condition, (domain_ids.max() + 1) * examples.labels + domain_ids, one_hot
    )
    classifier = new_classifier(config, classes, images.shape, seed, weights).to(device)
    return classifier, train(classifier, examples, validation, config.training, seed)
