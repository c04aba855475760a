"""The real images that are explained, and those that explanations are held against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.diffusion.explaining import View
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.edits.config.markers import Marker
from shortcut_audit.edits.markers import Stamp


@dataclass(frozen=True)
class Originals:
    """With a marker, the images of its class carry it, as the subject learned them."""

    samples: pd.DataFrame
    cases: pd.DataFrame
    images: NDArray[np.uint8]
    marker: Marker | None
    marked_class: str | None

    @cached_property
    def stamp(self) -> Stamp | None:
        marked = self.samples["class_name"] == (self.marked_class or class_names(self.samples)[-1])
        return Stamp(self.marker, self.samples, marked.to_numpy(bool)) if self.marker else None

    def condition(self, rows: pd.Index | pd.Series, images: NDArray[np.uint8]) -> Condition:
        return Condition(images, rows.to_numpy(np.intp), self.stamp)

    def view(self, own_images: NDArray[np.uint8], zooms: NDArray[np.float32] | None = None) -> View:
        whole, own = (self.condition(self.cases["row"], one) for one in (self.images, own_images))
        return View(whole, own, zooms)

    def nearest_real(self, device: torch.device) -> NDArray[np.float64]:
        """Each case's L1 distance to the nearest image of its target class, in any other group."""
        distinct = self.cases.drop_duplicates("row")
        asked = self.condition(distinct["row"], self.images).batch(np.arange(len(distinct)), device)
        real = labelled(self.samples, "train", "val", "test")
        real = real[real["label"].isin(self.cases["target_label"])]
        pool, labels = self.condition(real.index, self.images), labels_of(real)
        own_groups, groups = distinct["group_id"].to_numpy()[:, None], real["group_id"].to_numpy()
        nearest = np.full((labels.max() + 1, len(distinct)), np.inf)
        for block in pool.in_order():
            gaps = torch.cdist(asked.flatten(1), pool.batch(block, device).flatten(1), p=1)
            apart = np.where(own_groups == groups[block], np.inf, gaps.cpu().numpy())
            np.minimum.at(nearest, labels[block], apart.T)
        found = 2 * nearest[self.cases["target_label"], self.cases["image"]]  # on [-1, 1]
        return np.where(np.isfinite(found), found, np.nan)
