"""Explains classifiers on chosen cases: an image, a target class and a noise draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.audits.explanations.config import Sampling, Switches
from shortcut_audit.audits.explanations.sampler import Denoiser, Guidance, Objective, sample
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.conditions import Condition, Rows, to_uint8
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.edits.stored import apply_change
from shortcut_audit.models.torch_classifier import TorchClassifier

# Gradients keep every layer's output, so batches are smaller than in prediction.
PIXELS_PER_BATCH = 16 * 64 * 64


@dataclass(frozen=True)
class ResizedView:
    """The cases' original images at the study's size, and `resized` to a network's input size."""

    originals: Condition
    resized: Condition
    zooms: NDArray[np.float32] | None = None

    def __call__(self, edited: Tensor, positions: Rows) -> Tensor:
        if self.resized.images.shape == self.originals.images.shape and self.zooms is None:
            return edited
        resized = self.resized.batch(positions, edited.device)
        change = edited - self.originals.batch(positions, edited.device)
        return apply_change(resized, change, self.zooms, self.resized.rows[positions])

    def of(self, explanations: NDArray[np.uint8]) -> Condition:
        rows = np.arange(len(explanations))
        return Condition(explanations, rows, lambda *args: self(*args).clamp(0, 1))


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

    @property
    def explained(self) -> Condition:
        return self.condition(self.cases["row"], self.images)

    @property
    def distinct(self) -> Condition:
        """Has each explained image once, in the order of the cases' column `image`."""
        return self.condition(self.cases["row"].drop_duplicates(), self.images)

    def view(
        self, network_images: NDArray[np.uint8], zooms: NDArray[np.float32] | None = None
    ) -> ResizedView:
        return ResizedView(self.explained, self.condition(self.cases["row"], network_images), zooms)

    def nearest_real(self, device: torch.device) -> NDArray[np.float64]:
        """Returns each case's L1 distance to its target's nearest image in any other group."""
        distinct = self.cases.drop_duplicates("row")
        queries = self.distinct.batch(np.arange(len(distinct)), device)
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


@dataclass(frozen=True)
class GuidingClassifier:
    classifier: TorchClassifier
    view: ResizedView

    def objective(self, positions: Rows, targets: Tensor) -> Objective:
        """Returns the target's log odds, which rise with its probability and never saturate."""

        def log_odds(clean: Tensor) -> Tensor:
            logits = self.classifier(self.view((clean + 1) / 2, positions))
            others = logits.scatter(1, targets[:, None], -torch.inf).logsumexp(dim=1)
            return logits.gather(1, targets[:, None])[:, 0] - others

        return log_odds

    def require_gradient(self, name: str) -> None:
        positions, device = np.arange(min(2, len(self.view.resized))), self.classifier.device
        clean = (2 * self.view.originals.batch(positions, device) - 1).requires_grad_()
        objective = self.objective(positions, clean.new_zeros(len(clean), dtype=torch.long))
        message = (
            f"The model {name} has no gradient with respect to its image, so it cannot steer an "
            "explanation. Leave it out of explanations.subjects."
        )
        try:
            (gradient,) = torch.autograd.grad(objective(clean).sum(), clean)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise AuditError(f"{message} ({error})") from error
        if not (gradient.isfinite().all() and gradient.any()):
            raise AuditError(message)


def explanations(
    denoiser: Denoiser,
    real: Originals,
    classifiers: Sequence[GuidingClassifier],
    switches: Switches,
    settings: Sampling,
    seed: int,
    device: torch.device,
) -> Iterator[NDArray[np.uint8]]:
    """Yields the explanations in batches.

    `classifiers` holds the subject and, for a cone, the guide. It is empty for an unguided run. A
    case gets the same noise in every run, so that runs differ in their guidance alone.
    """
    cases, originals = real.cases, real.explained
    side = max(c.images.shape[-1] for c in [originals, *(s.view.resized for s in classifiers)])
    size = max(2, PIXELS_PER_BATCH * (1 if device.type == "cpu" else 32) // side**2)
    batches = np.split(np.arange(len(cases)), range(size, len(cases), size))
    for positions in progress(batches, len(batches), "explaining batches"):
        batch, images = cases.iloc[positions], 2 * originals.batch(positions, device) - 1
        targets = torch.tensor(batch["target_label"].tolist(), device=device)
        objectives = [classifier.objective(positions, targets) for classifier in classifiers]
        guide = objectives[1] if switches.cone else None
        guidance = Guidance(objectives[0], guide, switches.x0_prediction) if objectives else None
        noises = _noises([seed_for(seed, "explanation", case) for case in batch["case"]], images)
        generated = sample(denoiser, images, noises, settings, guidance, switches.masked)
        if not generated.isfinite().all():
            raise AuditError("An explanation diverged. Lower explanations.sampling.class_weight.")
        yield to_uint8((generated + 1) / 2)


def _noises(seeds: Sequence[int], like: Tensor) -> Iterator[Tensor]:
    rngs = [np.random.default_rng(seed) for seed in seeds]
    while True:
        draws = [rng.standard_normal(like.shape[1:], dtype=np.float32) for rng in rngs]
        yield torch.from_numpy(np.stack(draws)).to(like.device)
