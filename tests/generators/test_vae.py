import numpy as np
import pytest
import torch
from helpers import picture, samples_table

from shortcut_audit.generators.interventions import intervene
from shortcut_audit.generators.learned import Learned, train_generator
from shortcut_audit.generators.vae import ConditionalVAE
from shortcut_audit.study.generators import Generator
from shortcut_audit.study.shifts import Shift

CPU = torch.device("cpu")
SAMPLES = samples_table([0, 1] * 200, ["train"] * 360 + ["test"] * 40, site=list("AABB") * 100)
ON_A = np.array([np.asarray(picture(seed, 16)) // 2 for seed in range(400)])[:, np.newaxis]
BAND = np.uint8([100] * 4 + [0] * 12)
IMAGES = ON_A + BAND * (SAMPLES["site"] == "B").to_numpy().reshape(-1, 1, 1, 1)


def fitted(images, steps):
    settings = Generator(parents=["site"], width=8, steps=steps, learning_rate=0.005)
    return train_generator(SAMPLES, images, settings, 0, CPU)


@pytest.mark.parametrize(("channels", "size"), [(1, 16), (3, 28), (1, 75)])
def test_without_an_action_an_image_comes_back(channels, size):
    vae = ConditionalVAE(channels, size, parents=2, latents=4, width=4)
    images, parents = torch.rand(2, channels, size, size), torch.eye(2)
    torch.testing.assert_close(vae.predict(vae.abduct(images, parents), parents), images)


def test_counterfactuals_approach_a_known_effect(tmp_path):
    fitted(IMAGES, 500).save(tmp_path / "vae.safetensors")
    factual, changed = intervene(SAMPLES, Shift(attribute="site", source="A", target="B"), 0)
    learned = Learned.load(tmp_path / "vae.safetensors")
    made = np.concatenate(list(learned.counterfactuals(IMAGES, factual, changed, CPU)))
    error = np.abs(made.astype(int) - (ON_A[factual.index] + BAND)).mean()
    assert error < 0.3 * BAND.mean()


def test_test_images_do_not_reach_the_generator():
    altered = np.concatenate([IMAGES[:360], 255 - IMAGES[360:]])
    first, second = (fitted(images, 5).mechanism.state_dict() for images in (IMAGES, altered))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
