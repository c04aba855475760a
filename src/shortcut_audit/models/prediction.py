"""Runs a network over a condition's images. Every prediction takes this path."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.progress import progress
from shortcut_audit.core.tasks import sigmoid_with_ranks
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.feeding import Feed


def predict(classifier: Classifier, condition: Condition) -> NDArray[np.float64]:
    """Returns class probabilities, with a row for each sample of the condition."""
    if not len(condition):
        return np.empty((0, len(classifier.description.classes)))
    logits = outputs_of(classifier.eval(), classifier.device, classifier.shown(condition))
    if not logits.isfinite().all():
        raise AuditError(
            f"{classifier.description.arch} gives outputs that are not numbers: its training "
            "diverged. Lower training.learning_rate."
        )
    return probabilities_of(classifier, logits)


def probabilities_of(classifier: Classifier, logits: Tensor) -> NDArray[np.float64]:
    # In single precision, confident scores would all round to 1 and tie in the AUC.
    logits = logits.double()
    if classifier.has_tasks:
        return sigmoid_with_ranks(logits.numpy()).astype(np.float64)
    return logits.softmax(dim=1).numpy()


def features_of(classifier: Classifier, condition: Condition) -> Tensor:
    """Returns the features that the classifier's head receives, with a row for each sample."""
    if not len(condition):
        return torch.empty(0, 0)
    return outputs_of(classifier.eval().embed, classifier.device, classifier.shown(condition))


@torch.no_grad()
def outputs_of(
    network: Callable[..., Tensor], device: torch.device, *conditions: Condition
) -> Tensor:
    """Returns a row of outputs for each sample. The network gets a batch from each condition."""
    feeds = [Feed(condition, conditions[0].in_order(), device) for condition in conditions]
    count = sum(1 for _ in conditions[0].in_order())
    return torch.cat(
        [
            network(*(batch for batch, _ in parts)).cpu()
            for parts in progress(zip(*feeds, strict=True), count, "predicting batches")
        ]
    )
