"""What lies around each pixel, at several scales."""

from itertools import pairwise

import torch
from torch import Tensor, nn

# The sigmas of Gaussian blurs, as shares of the image's side.
SCALES = (0.011, 0.025, 0.06, 0.15)
# Brings the differences between blurs to about the spread of the pixels.
BAND_GAIN = 4


class Surroundings(nn.Module):
    blurs: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        gaps = (torch.arange(size) - torch.arange(size)[:, None]) / size
        blurs = torch.stack([(-((gaps / scale) ** 2) / 2).softmax(dim=1) for scale in SCALES])
        self.register_buffer("blurs", blurs, persistent=False)

    def blurred(self, images: Tensor, level: int) -> Tensor:
        return self.blurs[level] @ images @ self.blurs[level].T

    def levels(self, images: Tensor) -> list[Tensor]:
        return [images, *(self.blurred(images, level) for level in range(len(SCALES)))]

    def maps(self, images: Tensor) -> Tensor:
        """The pixels, their detail at each scale, and the local contrast, along the channels."""
        levels = self.levels(images)
        bands = [BAND_GAIN * (finer - coarser) for finer, coarser in pairwise(levels)]
        contrast = BAND_GAIN * self.blurred((images - levels[-2]).abs(), -2) - 1
        return torch.cat([images, *bands, contrast], dim=1)

    def sampled(self, images: Tensor, places: Tensor) -> Tensor:
        """Places x images x numbers: each channel's value, and its detail and slopes by scale."""
        size, levels = images.shape[-1], [level.flatten(2) for level in self.levels(images)]
        rows, columns = places // size, places % size
        values = [level[..., places] for level in levels]
        features = [values[0], *(finer - coarser for finer, coarser in pairwise(values))]
        for level, value, scale in zip(levels, values, (0, *SCALES), strict=True):
            step = max(1, round(2 * scale * size))
            below, beside = (
                (coordinate + step).clamp(max=size - 1) for coordinate in (rows, columns)
            )
            features += [
                level[..., at] - value for at in (below * size + columns, rows * size + beside)
            ]
        # Counted once, the tone would drown in the many measures of detail.
        return torch.cat([*features, *values[:1] * 3], dim=1).permute(2, 0, 1).contiguous()
