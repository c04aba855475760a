"""Finds the size and layout of batches in which an external model gives its own scores."""

from dataclasses import replace

import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.prediction import raw_outputs

# The tolerance is a share of the outputs' range. Rounding errors stay below it on each device.
BATCH_TOLERANCE = {"cpu": 2e-4, "gpu": 3e-3}
# A traced model may have any of these sizes built in.
BATCH_SIZES = (None, 1, 2, 4, 8, 16, 32)


def choose_batch_size(classifier: WrappedClassifier, few: Condition) -> None:
    """Sets the classifier's batch size.

    If an image's scores depend on its batch, as after dynamic quantisation, the size is 1.
    """
    buffers_before = [buffer.clone() for buffer in classifier.network.buffers()]
    together = _outputs_at_working_batch_size(classifier, few)
    repeated = alone = raw_outputs(classifier, few)
    try:
        singles = (replace(few, rows=rows) for rows in few.rows[:, None])
        alone = torch.cat([raw_outputs(classifier, single) for single in singles])
    except AuditError:  # A last batch of one image has to be filled up.
        classifier.batch = len(few)
    tolerance = _tolerance(together, classifier.device)
    depends_on_batch = alone.shape != together.shape or bool(
        (alone - together).abs().max() > tolerance
    )
    buffers_changed = not all(map(_is_unchanged, buffers_before, classifier.network.buffers()))
    if (
        buffers_changed
        or (repeated - together).abs().max() > tolerance
        or (depends_on_batch and classifier.batch)
    ):
        raise AuditError(
            f"The model {classifier.name} gives one image other scores in another "
            "batch, as dropout, batch statistics or a random transform do. Call model.eval() "
            "before you save or wrap it, and use the transform of its evaluation."
        )
    if depends_on_batch:
        classifier.batch = 1


def choose_layout(classifier: WrappedClassifier, few: Condition) -> None:
    """Takes channels-last, which is faster on a CPU, if these images keep their outputs in it."""
    if classifier.device != CPU:
        return
    plain, classifier.channels_last = raw_outputs(classifier, few), True
    try:
        difference = (raw_outputs(classifier, few) - plain).abs().max()
        classifier.channels_last = bool(difference <= _tolerance(plain, CPU))
    except AuditError:  # A `view` of a feature map needs the plain layout.
        classifier.channels_last = False


def _tolerance(outputs: Tensor, device: torch.device) -> Tensor:
    share = BATCH_TOLERANCE["cpu" if device == CPU else "gpu"]
    return share * (outputs.max() - outputs.min()) + 1e-5


def _outputs_at_working_batch_size(classifier: WrappedClassifier, few: Condition) -> Tensor:
    errors = []
    for size in [classifier.batch] if classifier.batch else BATCH_SIZES:
        classifier.batch = size
        try:
            return raw_outputs(classifier, few)
        except AuditError as error:
            errors.append(error)
    raise errors[0]


def _is_unchanged(before: Tensor, after: Tensor) -> bool:
    """A buffer may hold NaN, or be a cache that grows."""
    return before.shape != after.shape or torch.equal(before.nan_to_num(), after.nan_to_num())
