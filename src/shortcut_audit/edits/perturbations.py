"""The classical stress tests. Lengths are in pixels of the model's input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from shortcut_audit.data.conditions import Rows, to_grey
from shortcut_audit.data.filters import blurred
from shortcut_audit.edits.config.perturbations import neutral


@dataclass(frozen=True)
class Perturbation:
    kind: str
    strength: float
    seed: int

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        if self.strength == neutral(self.kind):
            return batch
        # Rounded to 8 bits, as every other image that a model is shown.
        return self._changed(batch, rows).clamp(0, 1).mul(255).round().div(255)

    def _changed(self, batch: Tensor, rows: Rows) -> Tensor:
        strength = self.strength
        match self.kind:
            case "gamma":
                return batch**strength
            case "contrast":
                return to_grey(batch).mean(dim=(1, 2, 3), keepdim=True).lerp(batch, strength)
            case "brightness":
                return strength * batch
            case "blur":
                soft = blurred(batch, np.full(len(batch), abs(strength)))
                return soft if strength > 0 else 2 * batch - soft
            case "sharpness":
                return _smoothed(batch).lerp(batch, strength)
            case "noise" if strength < 0:
                return _denoised(batch, -strength)
            case "noise":
                # An image keeps its own draw, whichever batch it is in.
                randoms = (np.random.default_rng([self.seed, row]) for row in rows)
                draws = np.stack([random.standard_normal(batch.shape[1:]) for random in randoms])
                return batch + strength * batch.new_tensor(draws)
        raise ValueError(f"there is no perturbation {self.kind}")


def _smoothed(batch: Tensor) -> Tensor:
    """As Pillow does for sharpness: the centre counts five times, and the border stays."""
    smooth, inner = batch.clone(), batch[..., 1:-1, 1:-1]
    smooth[..., 1:-1, 1:-1] = (9 * avg_pool2d(batch, 3, stride=1) + 4 * inner) / 13
    return smooth


def _denoised(batch: Tensor, sigma: float) -> Tensor:
    """Lee's (1980) filter over 3 x 3 pixels, for noise of this size."""
    mean, square = (avg_pool2d(x, 3, 1, 1, count_include_pad=False) for x in (batch, batch**2))
    return batch.lerp(mean, sigma**2 / torch.clamp(square - mean**2, min=sigma**2))
