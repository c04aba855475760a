"""The one prediction path."""

import numpy as np
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.classifier import Classifier


@torch.no_grad()
def predict(classifier: Classifier, condition: Condition) -> NDArray[np.float64]:
    """Class probabilities, a row for each sample of the condition."""
    classifier.eval()
    logits = torch.empty(len(condition), len(classifier.description.classes))
    batches = list(condition.in_order())
    for positions in progress(batches, len(batches), "predicting batches"):
        logits[positions] = classifier(condition.batch(positions, classifier.device)).cpu()
    if not logits.isfinite().all():
        raise AuditError(
            f"{classifier.description.arch} gives outputs that are not numbers: its training "
            "diverged. Lower training.learning_rate."
        )
    # In single precision, confident scores would all round to 1 and tie in the AUC.
    return logits.double().softmax(dim=1).numpy()
