"""The size of batch that a finished model can take, and in which its scores are its own."""

from dataclasses import replace

import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.prediction import outputs_of

# Of the outputs' range. Rounding stays below it, on a CPU and on a GPU.
STEADY = {"cpu": 2e-4, "gpu": 3e-3}
# A traced model may have any of them built in.
BATCHES = (None, 1, 2, 4, 8, 16, 32)


def settle_batch(classifier: WrappedClassifier, few: Condition) -> None:
    """Where an image's scores depend on its batch, as after dynamic quantisation, it goes alone."""
    statistics = [own.clone() for own in classifier.network.buffers()]
    together = _in_a_batch_that_works(classifier, few)
    again = alone = raw_outputs(classifier, few)
    try:
        singles = (replace(few, rows=rows) for rows in few.rows[:, None])
        alone = torch.cat([raw_outputs(classifier, single) for single in singles])
    except AuditError:  # A last batch of one image has to be filled up.
        classifier.batch = len(few)
    share = STEADY["cpu" if classifier.device.type == "cpu" else "gpu"]
    slack = share * (together.max() - together.min()) + 1e-5
    depends = alone.shape != together.shape or bool((alone - together).abs().max() > slack)
    learns = not all(map(_same, statistics, classifier.network.buffers()))
    if learns or (again - together).abs().max() > slack or (depends and classifier.batch):
        raise AuditError(
            f"The model {classifier.name} gives one image other scores in another "
            "batch, as dropout, batch statistics or a random transform do. Call model.eval() "
            "before you save or wrap it, and use the transform of its evaluation."
        )
    if depends:
        classifier.batch = 1


def _in_a_batch_that_works(classifier: WrappedClassifier, few: Condition) -> Tensor:
    errors = []
    for size in [classifier.batch] if classifier.batch else BATCHES:
        classifier.batch = size
        try:
            return raw_outputs(classifier, few)
        except AuditError as error:
            errors.append(error)
    raise errors[0]


def raw_outputs(classifier: WrappedClassifier, condition: Condition) -> Tensor:
    return outputs_of(classifier.outputs, classifier.device, classifier.shown(condition))


def _same(before: Tensor, after: Tensor) -> bool:
    """A buffer may hold NaN, or be a cache that grows."""
    return before.shape != after.shape or torch.equal(before.nan_to_num(), after.nan_to_num())
