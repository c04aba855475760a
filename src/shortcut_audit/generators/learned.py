"""Trains, stores and applies a learned image mechanism."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.generators.parents import Parents
from shortcut_audit.generators.vae import ConditionalVAE
from shortcut_audit.models.optimisation import Descent
from shortcut_audit.models.tensors import load_tensors, save_tensors
from shortcut_audit.study.generators import Generator


@dataclass(frozen=True)
class Learned:
    mechanism: ConditionalVAE
    parents: Parents
    shape: dict[str, int]

    def save(self, path: Path) -> None:
        description = {"kind": "vae", "parents": self.parents.values, "shape": self.shape}
        save_tensors(self.mechanism.state_dict(), description, path)

    @classmethod
    def load(cls, path: Path) -> "Learned":
        tensors, description = load_tensors(path)
        mechanism = ConditionalVAE(**description["shape"])
        mechanism.load_state_dict(tensors)
        return cls(mechanism, Parents(description["parents"]), description["shape"])

    @torch.no_grad()
    def counterfactuals(
        self,
        images: NDArray[np.uint8],
        factual: pd.DataFrame,
        changed: pd.DataFrame,
        device: torch.device,
    ) -> Iterator[NDArray[np.uint8]]:
        """The images of `factual`, redrawn with the attributes of `changed`, in batches."""
        self.mechanism.to(device).eval()
        condition = Condition(images, factual.index.to_numpy())
        before, after = (self.parents.encode(rows).to(device) for rows in (factual, changed))
        batches = list(condition.in_order())
        for positions in progress(batches, len(batches), "generating batches"):
            noise = self.mechanism.abduct(condition.batch(positions, device), before[positions])
            yield to_uint8(self.mechanism.predict(noise, after[positions]))


def train_generator(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    settings: Generator,
    seed: int,
    device: torch.device,
) -> Learned:
    """On the training split of every domain. Labels are not used, and need not exist."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    rows = samples[samples["split"] == "train"]
    parents = Parents.of(rows, settings.parents)
    shape = {
        "channels": images.shape[1],
        "size": images.shape[-1],
        "parents": len(parents),
        "latents": settings.latents,
        "width": settings.width,
    }
    mechanism = ConditionalVAE(**shape).to(device)
    for layer in mechanism.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    condition, codes = Condition(images, rows.index.to_numpy()), parents.encode(rows).to(device)
    descent = Descent(mechanism, settings.learning_rate, 0.01, settings.steps)
    for _ in progress(range(settings.steps), settings.steps, "training steps"):
        positions = random.integers(len(rows), size=settings.batch_size)
        loss = mechanism.loss(condition.batch(positions, device), codes[positions], settings.beta)
        descent.step(loss)
    if not loss.isfinite():
        raise AuditError(f"The generator {settings.name} diverged. Lower its learning_rate.")
    return Learned(mechanism, parents, shape)
