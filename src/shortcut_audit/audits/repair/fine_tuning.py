"""Trains a whole network on untied images, or for its worst cell (GroupDRO)."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from shortcut_audit.audits.repair.cells import Cells
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.optimisation import Optimiser

BATCH_SIZE, WEIGHT_DECAY = 32, 0.01


def fine_tune(
    classifier: TorchClassifier,
    condition: Condition,
    cells: Cells,
    edits: Sequence[Edit],
    epochs: int,
    seed: int,
    rate: float,
    step_size: float = 0,
) -> None:
    """Each cell's weight grows with `step_size` times its loss. Half of each batch gets an edit."""
    random, device = np.random.default_rng(seed), classifier.device
    codes = [cells.labels, *(levels.codes for levels in cells.levels.values())]
    cell_of = torch.tensor(pd.MultiIndex.from_arrays(codes).factorize()[0], device=device)
    labels, count = torch.tensor(cells.labels, device=device), int(cell_of.max()) + 1
    logs, steps = torch.zeros(count, device=device), epochs * math.ceil(len(cells) / BATCH_SIZE)
    # The network stays in evaluation mode: balanced batches would shift its batch statistics.
    optimiser = Optimiser(classifier.eval().requires_grad_(True), rate, WEIGHT_DECAY, steps)
    for _ in progress(range(steps), steps, "fine-tuning steps"):
        positions = random.choice(len(cells), BATCH_SIZE, p=cells.weights)
        batch = condition.batch(positions, device)
        if edits:
            edit, rows = edits[int(random.integers(len(edits)))], condition.rows[positions]
            batch[::2] = edit(batch[::2], rows[::2])
        losses = cross_entropy(classifier(batch).float(), labels[positions], reduction="none")
        own = torch.eye(count, device=device)[cell_of[positions]]
        logs += step_size * (losses.detach() @ own) / own.sum(dim=0).clamp(min=1)
        optimiser.step((own @ logs).softmax(dim=0) @ losses)
