"""The real images that are explained, and the real images that explanations are compared with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.diffusion.explaining import View
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import Stamp


@dataclass(frozen=True)
class Originals:
    """The real images. With a marker, the marked class carries it, as in the subject's training."""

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

    def view(
        self, network_images: NDArray[np.uint8], zooms: NDArray[np.float32] | None = None
    ) -> View:
        whole, resized = (
            self.condition(self.cases["row"], array) for array in (self.images, network_images)
        )
        return View(whole, resized, zooms)

    def nearest_real(self, device: torch.device) -> NDArray[np.float64]:
        """Each case's L1 distance to the nearest image of its target class, in any other group."""
        distinct = self.cases.drop_duplicates("row")
        queries = self.condition(distinct["row"], self.images).batch(
            np.arange(len(distinct)), device
        )
        real = labelled(self.samples, "train", "val", "test")
        real = real[real["label"].isin(self.cases["target_label"])]
        pool, labels = self.condition(real.index, self.images), labels_of(real)
        query_groups, groups = distinct["group_id"].to_numpy()[:, None], real["group_id"].to_numpy()
        nearest = np.full((labels.max() + 1, len(distinct)), np.inf)
        for block in pool.in_order():
            l1 = torch.cdist(queries.flatten(1), pool.batch(block, device).flatten(1), p=1)
            across_groups = np.where(query_groups == groups[block], np.inf, l1.cpu().numpy())
            np.minimum.at(nearest, labels[block], across_groups.T)
        distances = 2 * nearest[self.cases["target_label"], self.cases["image"]]  # on [-1, 1]
        return np.where(np.isfinite(distances), distances, np.nan)
