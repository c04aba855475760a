"""Images of more than 8 bits, whose files do not say how many bits are in use."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.data.images.picture import UnreadableError

DEPTHS = (8, 10, 12, 14, 16)
# Fewer deep images than this, for each shallow one, are outliers: a hot pixel makes one.
FEWEST_DEEPER = 0.1
# A bicubic resize takes values from 0 to 1 a little beyond both.
OVERSHOOT = 0.2


def to_eight_bits(values: NDArray[np.number], stated: int | None) -> tuple[NDArray[np.uint8], int]:
    """The picture, and the depth if inferred: the least of `DEPTHS` that holds the values."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise UnreadableError("pixel values are not finite")
    if values.dtype.kind == "f" and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return stretched(values, 0, 1), 0
    if low < 0 or high >= 2 ** DEPTHS[-1]:
        return stretched(values, low, high), 0
    if stated and high >= 2**stated:
        raise UnreadableError(f"pixel values exceed dataset.bit_depth ({stated} bits)")
    depth = stated or next(bits for bits in DEPTHS if high < 2**bits)
    return stretched(values, 0, 2**depth - 1), 0 if stated else depth


def stretched(values: NDArray[np.number], black: float, white: float) -> NDArray[np.uint8]:
    scaled = values.astype(np.float32)
    scaled -= black
    scaled *= 255 / ((white - black) or 1)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def settled(counts: Mapping[int, int]) -> dict[int, int]:
    """The depth to use for each inferred one, from the number of images that have it.

    An image one step short of a depth that others use is a dark one of theirs. Scaled on its
    own it would come out four times as bright, and brightness may be tied to the label.
    """
    depths = {0: 0}
    for depth in reversed(DEPTHS):
        if depth in counts:
            deeper = counts[depth + 2] if depths.get(depth + 2) == depth + 2 else 0
            depths[depth] = depth + 2 if deeper >= FEWEST_DEEPER * counts[depth] else depth
    return depths


def depth_warning(depths: pd.Series) -> str | None:
    counts = depths[depths > 0].value_counts().sort_index()
    if len(counts) < 2:
        return None
    told = ", ".join(f"{size:,} as {bits}-bit" for bits, size in counts.items())
    return f"Images were scaled by their values: {told}. If all are alike, set dataset.bit_depth."
