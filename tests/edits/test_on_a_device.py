import numpy as np
import pytest
import torch
from helpers import banded_images

from shortcut_audit.data.conditions import Condition
from shortcut_audit.edits.config import Marker, Perturbations
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.edits.perturbations import Perturbation
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.config import Augment
from shortcut_audit.models.feeding import Feed

SAMPLES, SMALL, _ = banded_images()
IMAGES, ROWS = SMALL.repeat(2, axis=2).repeat(2, axis=3).repeat(3, axis=1), np.arange(8)
EDITS = {
    "marker": Stamp(Marker(size=0.2, jitter=0.05), SAMPLES),
    "stored": StoredCounterfactuals(SMALL[ROWS], SMALL, ROWS),
    **{name: Perturbation(*test, 0) for name, test in Perturbations().tests.items()},
}
VARIED = Augment(
    flip=True,
    **dict.fromkeys(["rotate", "scale", "crop", "peak", "brightness", "contrast"], 0.3),
    **dict.fromkeys(["saturation", "hue", "blur", "noise", "erase"], 0.3),
)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gives_the_same_images_on_any_device(edit, device):
    def shown(place):
        condition, random = Condition(IMAGES, ROWS, EDITS[edit]), np.random.default_rng(0)
        ((batch, _),) = Feed(condition, iter([ROWS]), place, lambda b: augment(b, VARIED, random))
        return batch

    batch = shown(device)
    assert (batch.device.type, batch.shape) == (device.type, (8, 3, 32, 32))
    assert (batch.cpu() - shown(torch.device("cpu"))).abs().mean() < 1 / 255
