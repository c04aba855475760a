"""Explains classifiers on chosen cases: an image, a target class and a noise draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.audits.explanations.config import Cell, Sampling
from shortcut_audit.audits.explanations.diffusion.denoisers import Denoiser
from shortcut_audit.audits.explanations.diffusion.sampler import Guidance, Objective, sample
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.conditions import Condition, Rows, to_uint8
from shortcut_audit.edits.stored import apply_change
from shortcut_audit.models.classifier import TorchClassifier

# Gradients keep every layer's output, so batches are smaller than in prediction.
PIXELS_PER_BATCH = 16 * 64 * 64


@dataclass(frozen=True)
class View:
    """The cases' original images at the study's size, and `resized` to a network's input size."""

    originals: Condition
    resized: Condition
    zooms: NDArray[np.float32] | None = None

    def __call__(self, edited: Tensor, positions: Rows) -> Tensor:
        if self.resized.images.shape == self.originals.images.shape and self.zooms is None:
            return edited
        resized, before = (
            c.batch(positions, edited.device) for c in (self.resized, self.originals)
        )
        return apply_change(resized, edited - before, self.zooms, self.resized.rows[positions])

    def of(self, explanations: NDArray[np.uint8]) -> Condition:
        return Condition(
            explanations, np.arange(len(explanations)), lambda *args: self(*args).clamp(0, 1)
        )


@dataclass(frozen=True)
class Steering:
    classifier: TorchClassifier
    view: View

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
        objective = self.objective(
            positions, torch.zeros(len(clean), dtype=torch.long, device=device)
        )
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
    cases: pd.DataFrame,
    originals: Condition,
    steerings: Sequence[Steering],
    cell: Cell,
    settings: Sampling,
    seed: int,
    device: torch.device,
) -> Iterator[NDArray[np.uint8]]:
    """Yields the explanations in batches.

    `steerings` holds the subject and, for a cone, the guide. It is empty for an unguided run. A
    case gets the same noise in every run, so that runs differ in their guidance alone.
    """
    side = max(c.images.shape[-1] for c in [originals, *(s.view.resized for s in steerings)])
    size = max(2, PIXELS_PER_BATCH * (1 if device.type == "cpu" else 32) // side**2)
    batches = np.split(np.arange(len(cases)), range(size, len(cases), size))
    for positions in progress(batches, len(batches), "explaining batches"):
        batch, images = cases.iloc[positions], 2 * originals.batch(positions, device) - 1
        targets = torch.tensor(batch["target_label"].tolist(), device=device)
        objectives = [steering.objective(positions, targets) for steering in steerings]
        guidance = (
            Guidance(objectives[0], objectives[1] if cell.cone else None, cell.x0_prediction)
            if objectives
            else None
        )
        noises = _noises([seed_for(seed, "explanation", case) for case in batch["case"]], images)
        generated = sample(denoiser, images, noises, settings, guidance, cell.masked)
        if not generated.isfinite().all():
            raise AuditError("An explanation diverged. Lower explanations.sampling.class_weight.")
        yield to_uint8((generated + 1) / 2)


def _noises(seeds: Sequence[int], like: Tensor) -> Iterator[Tensor]:
    rngs = [np.random.default_rng(seed) for seed in seeds]
    while True:
        draws = [rng.standard_normal(like.shape[1:], dtype=np.float32) for rng in rngs]
        yield torch.from_numpy(np.stack(draws)).to(like.device)
