import numpy as np
import pytest
import torch
from helpers import picture
from scipy import ndimage, signal
from torchvision.transforms.v2 import functional

from shortcut_audit.data.conditions import to_float
from shortcut_audit.edits.config.perturbations import Perturbations, neutral
from shortcut_audit.edits.perturbations import Perturbation

GREY = to_float(np.array([[picture(seed)] for seed in range(6)]), torch.device("cpu"))
COLOUR, ROUNDING = GREY.view(2, 3, 32, 32), 0.51 / 255


def perturbed(kind, strength, batch=GREY, first=0):
    return Perturbation(kind, strength, 0)(batch, first + np.arange(len(batch)))


@pytest.mark.parametrize("batch", [GREY, COLOUR])
@pytest.mark.parametrize("strength", [0.6, 1.7])
@pytest.mark.parametrize("kind", ["gamma", "contrast", "brightness", "sharpness"])
def test_it_equals_torchvision(kind, strength, batch):
    expected = getattr(functional, f"adjust_{kind}")(batch, strength)
    assert (perturbed(kind, strength, batch) - expected).abs().max() < ROUNDING + 1e-4


def test_blur_is_gaussian_and_its_opposite_sharpens():
    soft = torch.tensor(ndimage.gaussian_filter(GREY, 1.5, mode="nearest", radius=5, axes=(2, 3)))
    assert (perturbed("blur", 1.5) - soft).abs().max() < ROUNDING
    assert (perturbed("blur", -1.5) - (2 * GREY - soft).clamp(0, 1)).abs().max() < ROUNDING


def test_noise_belongs_to_the_image_and_its_opposite_is_a_wiener_filter():
    noisy = perturbed("noise", 0.05, torch.full_like(GREY, 0.5))
    assert noisy.std() == pytest.approx(0.05, rel=0.05)
    assert torch.equal(perturbed("noise", 0.05, torch.full_like(GREY[4:], 0.5), 4), noisy[4:])
    gaps = perturbed("noise", -0.04, noisy)[0, 0].numpy() - signal.wiener(
        noisy[0, 0].numpy(), 3, 0.04**2
    )
    assert np.abs(gaps[1:-1, 1:-1]).max() < ROUNDING + 1e-4


def test_each_is_swept_to_both_sides_of_no_change():
    for kind, strengths in Perturbations():
        assert min(strengths) < neutral(kind) < max(strengths)
        assert torch.equal(perturbed(kind, neutral(kind)), GREY)
