"""Generated images, stored once at the study's size and shared by every model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.data.conditions import Rows, to_float


@dataclass(frozen=True)
class Stored:
    generated: NDArray[np.uint8]
    originals: NDArray[np.uint8]
    # The row in `originals` of each generated image, ascending.
    rows: Rows

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        if not np.isin(rows, self.rows).all():
            raise ValueError("an image was asked for that has no stored counterfactual")
        generated = to_float(self.generated[np.searchsorted(self.rows, rows)], batch.device)
        if generated.shape == batch.shape:
            return generated
        change = generated - to_float(self.originals[rows], batch.device)
        return carried_over(batch, change).clamp(0, 1)


def carried_over(batch: Tensor, change: Tensor) -> Tensor:
    """Only the change is resized, so that a model at another size keeps its own detail."""
    return batch + interpolate(change, batch.shape[-2:], mode="bilinear", antialias=True)
