"""Markers stamped on batches."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.predictions import CLEAN, marked_name
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.conditions import Rows, to_grey
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.decals import Decal, decal_of


class Stamp:
    """An image has its marker in one place, in every epoch and for every model.

    `samples` has all rows of the image array, and `marked` says which of them carry the marker.
    Without `marked`, every image does.
    """

    # A marker that a model's crop cuts off would let every model pass.
    must_stay_visible = True

    def __init__(
        self, marker: Marker, samples: pd.DataFrame, marked: NDArray[np.bool_] | None = None
    ) -> None:
        self._marker = marker
        self._marked = np.ones(len(samples), dtype=bool) if marked is None else marked
        self._jitter_draws = np.zeros((len(samples), 2))
        if marker.jitter:
            seeds = [seed_for("jitter", sample) for sample in samples["sample_id"].tolist()]
            self._jitter_draws = np.array([divmod(seed % 2**32, 2**16) for seed in seeds]) / 2**16

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        decal = decal_of(self._marker, batch.shape[-1])
        colour, alpha = batch.new_tensor(decal.colour), batch.new_tensor(decal.alpha)
        colour = to_grey(colour) if batch.shape[1] == 1 else colour
        chosen = np.flatnonzero(self._marked[rows])
        indices = self._pixel_indices(decal, chosen, rows[chosen])
        stamped = batch.clone()
        pixels = stamped.movedim(1, -1)
        pixels[indices] = pixels[indices] * (1 - alpha[..., None]) + colour.movedim(0, -1)
        return stamped

    def masks(self, rows: Rows, image_size: int) -> NDArray[np.bool_]:
        """N x H x W: the pixels that the marker touches, or would if the image were marked."""
        decal = decal_of(self._marker, image_size)
        masks = torch.zeros(len(rows), image_size, image_size, dtype=torch.bool)
        indices = self._pixel_indices(decal, np.arange(len(rows)), rows)
        masks[indices] = torch.from_numpy(decal.alpha > 0)
        return masks.numpy()

    def _pixel_indices(self, decal: Decal, positions: Rows, rows: Rows) -> tuple[Tensor, ...]:
        offsets = (self._jitter_draws[rows] * (2 * decal.reach + 1)).astype(np.intp) - decal.reach
        down, across = np.arange(len(decal.alpha))[:, None], np.arange(decal.alpha.shape[1])
        top, left = (offsets + np.array([decal.top, decal.left])).T[..., None, None]
        return tuple(map(torch.from_numpy, (positions[:, None, None], top + down, left + across)))


def marker_edits(markers: list[Marker], samples: pd.DataFrame) -> dict[str, Stamp | None]:
    """The conditions that a model is tested under, by the names of their files."""
    return {CLEAN: None, **{marked_name(m.name): Stamp(m, samples) for m in markers}}
