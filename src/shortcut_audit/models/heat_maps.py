"""Where in an image a model finds the evidence for a class."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.data.conditions import Condition, Rows
from shortcut_audit.models.prediction import raw_outputs
from shortcut_audit.models.torch_classifier import TorchClassifier

# Occlusion hides each cell of a grid with this many along a side.
CELLS = 5


def occlusion(classifier: TorchClassifier, condition: Condition) -> NDArray[np.float32]:
    """N x outputs x h x w: the evidence that is lost if a cell gets the image's mean colour.

    After Zeiler and Fergus (ECCV 2014). It needs no gradient, and a pass for each cell.
    """

    def evidence(cell: int) -> Tensor:
        def hide(batch: Tensor, rows: Rows) -> Tensor:
            mask = (torch.arange(CELLS**2, device=batch.device) == cell).view(1, 1, CELLS, CELLS)
            mask = interpolate(mask.float(), batch.shape[-2:])
            return torch.lerp(batch, batch.mean(dim=(2, 3), keepdim=True).expand_as(batch), mask)

        hidden = Condition(condition.images, condition.rows, hide if cell >= 0 else None)
        logits = classifier.logits(raw_outputs(classifier, hidden))
        return logits if classifier.has_tasks else logits - logits.mean(dim=1, keepdim=True)

    losses = evidence(-1)[..., None] - torch.stack(list(map(evidence, range(CELLS**2))), dim=2)
    return losses.relu().unflatten(2, (CELLS, CELLS)).numpy()


def enlarged(maps: NDArray[np.float32], side: int) -> NDArray[np.uint8]:
    """N x side x side, with each map scaled to its own peak."""
    heat = interpolate(torch.from_numpy(maps)[:, None], side, mode="bilinear")[:, 0]
    return (255 * heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)).byte().numpy()
