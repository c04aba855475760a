import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from shortcut_audit.data.conditions import to_grey
from shortcut_audit.data.filters import blurred
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.config import Augment

NOISE = 0.4 + 0.2 * torch.rand(1, 3, 33, 33, generator=torch.Generator().manual_seed(0))


def varied(image, **settings):
    batch = image.expand(300, -1, -1, -1)
    return augment(batch, Augment(**{"shift": 0} | settings), np.random.default_rng(0))


def spot_after(**settings):
    """Where a spot 10 px right of the centre lands, as a complex number."""
    image = torch.zeros(1, 1, 33, 33)
    image[..., 15:18, 25:28] = 1
    weights = varied(image, **settings)[:, 0].numpy()
    down, across = np.indices((33, 33)) - 16
    return (weights * (across + 1j * down)).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))


def span(values):
    return float(values.min()), float(values.max())


def test_nothing_asked_changes_nothing():
    assert (varied(NOISE) == NOISE).all()


def test_geometry_covers_the_stated_range():
    assert span(np.angle(spot_after(rotate=15), deg=True)) == pytest.approx((-15, 15), abs=0.5)
    assert span(np.abs(spot_after(scale=0.1))) == pytest.approx((9, 11), abs=0.2)
    assert span(spot_after(shift=0.1).imag) == (-3, 3)
    assert span(spot_after(flip=True).real) == (-10, 10)


def test_a_crop_stays_inside_the_image():
    ramp = torch.linspace(0.5, 1, 33).expand(1, 1, 33, 33)
    rows = varied(ramp, crop=0.64)[:, 0, 16]
    assert span((rows[:, -2] - rows[:, 1]) / (0.5 * 30 / 32)) == pytest.approx((0.8, 1), abs=0.01)
    assert rows.min() >= 0.5


def test_tone_covers_the_stated_range():
    axes, tones = (1, 2, 3), pytest.approx((0.7, 1.3), abs=0.01)
    assert span(varied(NOISE, brightness=0.3).mean(axes) / NOISE.mean()) == tones
    assert span(varied(NOISE, contrast=0.3).std(axes) / NOISE.std()) == tones


@pytest.mark.parametrize("name", ["saturation", "hue"])
def test_colour_changes_keep_the_brightness(name):
    batch = varied(NOISE, **{name: 0.2})
    assert (to_grey(batch) - to_grey(NOISE)).abs().max() < 1e-5 < 0.01 < (batch - NOISE).max()


def test_each_image_gets_its_own_gaussian_blur():
    batch = blurred(NOISE.expand(2, -1, -1, -1), np.array([0.5, 2]))
    for image, sigma in zip(batch, (0.5, 2), strict=True):
        expected = gaussian_filter(NOISE[0], (0, sigma, sigma), mode="nearest")
        np.testing.assert_allclose(image, expected, atol=1e-3)


def test_erasing_hits_the_stated_share_of_images():
    erased = (varied(NOISE, erase=0.5) == 0).float().mean(dim=(1, 2, 3))
    assert (erased > 0).float().mean() == pytest.approx(0.5, abs=0.08)
    assert erased.max() < 0.36


def test_peak_gives_any_image_a_brightest_pixel_in_its_range_and_keeps_its_shape():
    batch = torch.rand(200, 1, 8, 8) * 0.1
    changed = augment(batch, Augment(shift=0, peak=0.5), np.random.default_rng(0))
    peaks, before = (images.amax(dim=(1, 2, 3), keepdim=True) for images in (changed, batch))
    assert 0.5 <= peaks.min() < 0.55 < 0.95 < peaks.max() <= 1
    torch.testing.assert_close(changed / peaks, batch / before)


def test_noise_has_a_strength_of_its_own_in_each_image():
    grey, settings = torch.full((100, 1, 32, 32), 0.5), Augment(shift=0, noise=0.1)
    spreads = augment(grey, settings, np.random.default_rng(0)).std(dim=(1, 2, 3))
    assert [spreads.min(), spreads.mean(), spreads.max()] == pytest.approx(
        [0, 0.05, 0.1], abs=0.008
    )
