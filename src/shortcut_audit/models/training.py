"""The one loop that trains classifiers, and the order in which it draws labelled images."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import auc, decisions
from shortcut_audit.core.settings import Precision
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.data.samples import labelled, labels_of
from shortcut_audit.models.attack import attacked
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.config import ModelConfig, Training
from shortcut_audit.models.devices import computing_in
from shortcut_audit.models.feeding import Feed
from shortcut_audit.models.optimisation import Optimiser
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import TorchClassifier, new_classifier

# An attack grows over this share of the steps. If it started at full strength, the network might
# never learn.
RAMP_SHARE = 0.3


@dataclass(frozen=True)
class Examples:
    condition: Condition
    labels: NDArray[np.intp]
    # If given, these probabilities are learned in place of the labels.
    targets: NDArray[np.float32] | None = None

    @classmethod
    def of(
        cls, samples: pd.DataFrame, split: str, images: NDArray[np.uint8], edit: Edit | None = None
    ) -> "Examples":
        rows = labelled(samples, split)
        if rows.empty:
            raise AuditError(f"No labelled image of this task is in the split {split!r}. Add data.")
        return cls(Condition(images, rows.index.to_numpy(), edit), labels_of(rows))


class Order(Iterator[NDArray[np.intp]]):
    """Yields full batches forever. With `balanced`, each pass draws the classes equally often."""

    def __init__(
        self, labels: NDArray[np.intp], size: int, balanced: bool, random: np.random.Generator
    ) -> None:
        self._classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self._per_class = math.ceil(len(labels) / len(self._classes)) if balanced else None
        self._size, self._rng, self._waiting = size, random, np.empty(0, dtype=np.intp)

    def __next__(self) -> NDArray[np.intp]:
        while len(self._waiting) < self._size:
            drawn, shuffled = self._classes, self._rng.permutation
            if self._per_class:
                drawn = [np.resize(shuffled(members), self._per_class) for members in drawn]
            self._waiting = np.concatenate([self._waiting, shuffled(np.concatenate(drawn))])
        batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": torch.tensor(self._waiting)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"].numpy()


@dataclass(frozen=True)
class Epoch:
    loss: float
    head_only: bool
    ramping: bool
    optimiser: Optimiser


def epochs(
    classifier: TorchClassifier,
    examples: Examples,
    settings: Training,
    seed: int,
    checkpointer: Checkpointer | None = None,
) -> Iterator[Epoch]:
    """Trains the classifier in place, and yields after each epoch."""
    checkpointer = checkpointer or Checkpointer()
    rng = checkpointer.seed(seed)
    per_epoch = settings.steps_per_epoch or math.ceil(len(examples.labels) / settings.batch_size)
    order = Order(examples.labels, settings.batch_size, settings.balanced, rng)
    augmentation = partial(augment, settings=settings.augment, random=rng)
    feed = Feed(examples.condition, order, classifier.device, augmentation)
    checkpointer.follow("feed", feed)
    checkpointer.follow("order", order)
    checkpointer.follow("classifier", classifier)
    losses: list[torch.Tensor] = checkpointer.notes("losses", [])
    losses[:] = [loss.to(classifier.device) for loss in losses]
    targets = examples.labels if examples.targets is None else examples.targets
    labels = torch.tensor(targets, device=classifier.device)
    for length, rate, head_only in settings.stages:
        # A frozen body stays in evaluation mode, so that its batch statistics are frozen too.
        learner = classifier.head if head_only else classifier
        classifier.eval().requires_grad_(False)
        learner.requires_grad_(True)
        steps, phase = length * per_epoch, "steps of the head" if head_only else "training steps"
        decay_over = steps if settings.schedule == "cosine" else None
        optimiser = Optimiser(learner, rate, settings.weight_decay, decay_over)
        checkpointer.follow(f"optimiser in {phase}", optimiser)
        for step in checkpointer.steps(phase, steps):
            learner.train()
            images, positions = next(feed)
            loss_of = partial(_loss, classifier, labels[positions], settings.precision)
            ramp = min(1, (step + 1) / (RAMP_SHARE * steps)) if settings.adversarial else 1
            if attack := settings.adversarial:
                # In training mode too, or batch statistics would cancel the attack.
                images = attacked(loss_of, images, ramp * attack.radius, attack.steps)
            optimiser.step(loss := loss_of(images))
            losses.append(loss.detach())
            if (step + 1) % per_epoch == 0:
                yield Epoch(torch.stack(losses).mean().item(), head_only, ramp < 1, optimiser)
                losses.clear()


def train(
    classifier: TorchClassifier,
    examples: Examples,
    validation: Examples,
    settings: Training,
    seed: int,
    after_epoch: Callable[[], None] = lambda: None,
    checkpointer: Checkpointer | None = None,
) -> pd.DataFrame:
    """Trains the classifier and returns its history.

    The classifier is left at the epoch that `settings.keep` names.
    """
    classes = classifier.description.classes
    absent = [name for label, name in enumerate(classes) if label not in examples.labels]
    if absent and examples.targets is None:
        raise AuditError(
            f"The training images of this task lack the class {listing(absent)}. "
            "Add data, or leave the class out in dataset.classes."
        )
    checkpointer = checkpointer or Checkpointer("classifier")
    history: list[dict[str, Any]] = checkpointer.notes("history", [])
    state: dict[str, Any] = checkpointer.notes(
        "state", {"best": (-math.inf, -math.inf), "stalled": 0}
    )
    for epoch in epochs(classifier, examples, settings, seed, checkpointer):
        epoch_number, best = len(history) + 1, state["best"]
        scores = _validation_scores(predict(classifier, validation.condition), validation.labels)
        # A model under a weak attack scores well, and is not yet robust.
        objective = best if epoch.ramping else _objective(scores, settings.monitor)
        early = epoch.ramping or epoch_number <= settings.head_epochs
        stalled = 0 if objective[0] > best[0] or early else state["stalled"] + 1
        if objective > best or settings.keep == "last":
            state.update(kept_epoch=epoch_number, kept=deepcopy(classifier.state_dict()))
        state.update(best=max(best, objective), stalled=stalled)
        if settings.schedule == "plateau" and stalled and stalled % settings.patience == 0:
            epoch.optimiser.slow_down()
        values = {"train_loss": epoch.loss, **scores, "learning_rate": epoch.optimiser.rate}
        history.append({"epoch": epoch_number, **values, "head_only": epoch.head_only})
        checkpointer.log(epoch_number, **values)
        after_epoch()
    classifier.load_state_dict(state["kept"])
    return pd.DataFrame(history).assign(kept=lambda frame: frame["epoch"] == state["kept_epoch"])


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


def _loss(
    classifier: TorchClassifier, labels: torch.Tensor, precision: Precision, images: torch.Tensor
) -> torch.Tensor:
    with computing_in(precision, images.device):
        logits = classifier(images)
    return cross_entropy(logits.float(), labels)


def _validation_scores(
    probabilities: NDArray[np.float64], labels: NDArray[np.intp]
) -> dict[str, float]:
    """Returns loss, accuracy and AUC. Each class that is present has the same weight."""
    rows, (present, ranks) = np.arange(len(labels)), np.unique(labels, return_inverse=True)
    losses = -np.log(probabilities[rows, labels].clip(min=1e-12))
    per_image = pd.DataFrame(
        {"val_loss": losses, "val_accuracy": decisions(probabilities) == labels}
    )
    val_auc = math.nan
    if len(present) > 1:
        val_auc = auc(Bootstrap(rows, 0, draws=0), rows, ranks, probabilities[:, present])[0]
    return per_image.groupby(labels).mean().mean().to_dict() | {"val_auc": float(val_auc)}


def _objective(scores: dict[str, float], monitor: str) -> tuple[float, float]:
    """Ranks epochs, and higher is better. The loss breaks the ties of AUC and accuracy at 1."""
    if math.isnan(score := scores[f"val_{monitor}"]):
        raise AuditError("The validation images have one class, and no AUC. Set monitor to loss.")
    return -score if monitor == "loss" else score, -scores["val_loss"]
