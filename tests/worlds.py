"""Images with a disease and a cue whose truth is known, and models that read one or both."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

from shortcut_audit.edits.config import Perturbations

SIDE, COLUMNS = 32, {"path": "File", "label": "Finding", "group": "Patient"}
CENTRE, CORNER = np.s_[..., 12:20, 12:20], np.s_[..., 3:6, 4:7]
# This lies neither in the border nor in the lesion.
BESIDE = np.s_[..., 6:9, 23:26]
FRAME = np.pad(np.zeros((SIDE - 6, SIDE - 6)), 3, constant_values=1)
LESION = np.pad(np.ones((8, 8), np.uint8), 12)
# What `audit` needs to run nothing but the audits of shortcuts.
PLAIN = {"perturbations": {kind: [] for kind, _ in Perturbations()}, "markers": []}
PLAIN |= {"edited_images": 20, "heat_maps": 0, "progress": False, "output": "logits"}


@dataclass
class World:
    images: np.ndarray
    labels: np.ndarray
    cued: np.ndarray
    groups: np.ndarray


def world(count=640, shares=(0.2, 0.2), cue="dot", spread=14, mislabelled=0, classes=2):
    """The disease is a bright centre, by degrees. `shares` of each class carry the cue."""
    random = np.random.default_rng(0)
    sick = random.integers(classes, size=count)
    images = 90 + 40 * gaussian_filter(random.normal(size=(count, SIDE, SIDE)), (0, 2, 2))
    images[CENTRE] += (25 * sick + spread * random.normal(size=count))[:, None, None]
    cued = random.random(count) < np.take(shares, sick, mode="clip")
    if cue == "dot":
        images[CORNER][cued] = 230
    elif cue == "spot":
        images[BESIDE][cued] = 230
    elif cue == "frame":
        images[cued] += 25 * FRAME
    else:
        images[cued] += random.normal(0, 6, images[cued].shape)
    labels = np.where(random.random(count) < mislabelled, 1 - sick, sick)
    return World(images.clip(0, 255).astype(np.uint8), labels, cued, np.arange(count) // 2)


def fair(batch):
    return (255 * batch[CENTRE].mean(dim=(1, 2, 3)) - 102) / 8


def reads_the_dot(batch):
    return fair(batch) + 8 * (batch[..., :8, :8].amax(dim=(1, 2, 3)) - 0.5).relu()


def reads_the_spot(batch):
    return fair(batch) + 8 * (batch[BESIDE].amax(dim=(1, 2, 3)) - 0.5).relu()


def reads_the_frame(batch, weight=4):
    """A bright frame stands for a second hospital."""
    edge, inner = (batch[..., rows, 3:-3].mean(dim=(1, 2, 3)) for rows in (np.s_[1:3], np.s_[3:5]))
    return fair(batch) + weight * (torch.sigmoid(255 * (edge - inner) - 12) - 0.5)


def trusts_grain(batch):
    """Grain lowers its score."""
    return fair(batch) - 3 * torch.sigmoid(255 * batch.diff().abs().mean(dim=(1, 2, 3)) * 2 - 10)


class Measures(nn.Module):
    """The centre, the dot and the background, as a network's features."""

    def forward(self, batch):
        dot = 8 * (batch[:, :, :8, :8].amax(dim=(1, 2, 3)) - 0.5).relu()
        centre = (255 * batch[:, :, 12:20, 12:20].mean(dim=(1, 2, 3)) - 102) / 8
        return torch.stack([centre, dot, 30 * batch[:, :, 24:].mean(dim=(1, 2, 3))], dim=1)


def network(dot=1.0, outputs=2, last=None):
    """`reads_the_dot` with a last layer that a repair can change. Its last output is the score."""
    head = nn.Linear(3, outputs)
    with torch.no_grad():
        head.weight.zero_()[-1, :2], head.bias[:] = torch.tensor([1, dot]), 0
    return nn.Sequential(Measures(), head, last or nn.Identity()).eval()


def write_world(known, root):
    """Returns the table, and the `dataset` section that reads it."""
    root.mkdir()
    table = pd.DataFrame({"Finding": known.labels, "Patient": known.groups})
    table = table.assign(File=[f"{n:04d}.png" for n in table.index], Sex=known.groups % 2)
    for name, image in zip(table["File"], known.images, strict=True):
        Image.fromarray(image).save(root / name)
    table.assign(Site=np.where(known.cued, "B", "A")).to_csv(root / "labels.csv", index=False)
    dataset = {"root": str(root), "metadata": "labels.csv", "columns": COLUMNS, "split": "test"}
    return table, dataset | {"attributes": {"sex": "Sex"}, "image_size": SIDE}
