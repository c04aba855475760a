"""The one loop that trains classifiers."""

import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.data.samples import labelled, labels_of
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.optimisation import Descent
from shortcut_audit.models.prediction import predict
from shortcut_audit.study.models import Training


@dataclass(frozen=True)
class Examples:
    condition: Condition
    labels: NDArray[np.intp]

    @classmethod
    def of(
        cls, samples: pd.DataFrame, split: str, images: NDArray[np.uint8], edit: Edit | None = None
    ) -> "Examples":
        rows = labelled(samples, split)
        if rows.empty:
            raise AuditError(f"No labelled image of this task is in the split {split!r}. Add data.")
        return cls(Condition(images, rows.index.to_numpy(), edit), labels_of(rows))


def epochs(
    classifier: Classifier, examples: Examples, settings: Training, seed: int
) -> Iterator[float]:
    """Train in place, pausing after each epoch with its mean loss."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    per_epoch = settings.steps_per_epoch or math.ceil(len(examples.labels) / settings.batch_size)
    steps = settings.epochs * per_epoch
    descent = Descent(classifier, settings.learning_rate, settings.weight_decay, steps)
    batches = _batches(examples.labels, settings, random)
    vary = partial(augment, settings=settings.augment, random=random)
    labels = torch.tensor(examples.labels, device=classifier.device)
    losses = []
    for step in progress(range(steps), steps, "training steps"):
        if not classifier.training:
            classifier.train()
        positions = next(batches)
        images = examples.condition.batch(positions, classifier.device, vary)
        loss = cross_entropy(classifier(images), labels[positions])
        descent.step(loss)
        losses.append(loss.detach())
        if (step + 1) % per_epoch == 0:
            yield torch.stack(losses).mean().item()
            losses.clear()


def train(
    classifier: Classifier, examples: Examples, validation: Examples, settings: Training, seed: int
) -> pd.DataFrame:
    """Train, leave the classifier at the epoch that `settings.keep` names, return the history."""
    classes = classifier.description.classes
    if absent := [name for label, name in enumerate(classes) if label not in examples.labels]:
        raise AuditError(
            f"The training images of this task lack the class {listing(absent)}. "
            "Add data, or leave the class out in dataset.classes."
        )
    history, best = [], math.inf
    for epoch, loss in enumerate(epochs(classifier, examples, settings, seed), start=1):
        val_loss = _balanced_loss(predict(classifier, validation.condition), validation.labels)
        history.append({"epoch": epoch, "train_loss": loss, "val_loss": val_loss})
        if val_loss < best or settings.keep == "last":
            best, kept_epoch, kept = val_loss, epoch, deepcopy(classifier.state_dict())
    classifier.load_state_dict(kept)
    return pd.DataFrame(history).assign(kept=lambda frame: frame["epoch"] == kept_epoch)


def _batches(
    labels: NDArray[np.intp], settings: Training, random: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Endless full batches. With `balanced`, each pass draws the classes equally often."""
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    share = math.ceil(len(labels) / len(by_class))
    waiting = np.empty(0, dtype=np.intp)
    while True:
        drawn = by_class
        if settings.balanced:
            drawn = [np.resize(random.permutation(members), share) for members in by_class]
        waiting = np.concatenate([waiting, random.permutation(np.concatenate(drawn))])
        while len(waiting) >= settings.batch_size:
            yield waiting[: settings.batch_size]
            waiting = waiting[settings.batch_size :]


def _balanced_loss(probabilities: NDArray[np.float64], labels: NDArray[np.intp]) -> float:
    losses = -np.log(probabilities[np.arange(len(labels)), labels].clip(min=1e-12))
    return float(pd.Series(losses).groupby(labels).mean().mean())
