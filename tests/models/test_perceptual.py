"""FID and LPIPS on real images, with torchvision's ImageNet weights as timm publishes them."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from lpips import __file__ as lpips_file
from PIL import Image
from torch.nn.functional import normalize
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torchvision.transforms import functional as transforms

from shortcut_audit.api import AuditError
from shortcut_audit.generators.realism import Reference, frechet_distance
from shortcut_audit.models.architectures import fetch_weights
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.perceptual import embedder, fetch_standard, lpips
from shortcut_audit.models.perceptual_config import Features

pytestmark = pytest.mark.slow
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
INCEPTION = "inception_v3.tv_in1k"
VGG = "vgg16.tv_in1k"


@pytest.fixture(scope="module")
def images(real_data):
    files = sorted(real_data.glob("ham10000/*_part_1/*.jpg"))[:120]
    return torch.stack([transforms.to_tensor(Image.open(own).resize((96, 96))) for own in files])


def published(name):
    return Path(hf_hub_download(f"timm/{name}", "model.safetensors"))


def blurred(images, sigma):
    return transforms.gaussian_blur(images, 13, sigma)


@torch.no_grad()
def test_lpips_is_the_papers_formula_on_timms_vgg(images, tmp_path):
    fetch_standard("lpips", published(VGG), file := tmp_path / "vgg.safetensors")
    distance, few = lpips(file, CPU), images[:4]
    network = timm.create_model(VGG, pretrained=True, features_only=True, out_indices=range(5))
    weights = torch.load(Path(lpips_file).with_name("weights") / "v0.1/vgg.pth", "cpu").values()
    layers = (network(transforms.normalize(own, *IMAGENET)) for own in (few, blurred(few, 1)))
    expected = sum(
        (weight * (normalize(first) - normalize(second)) ** 2).sum(dim=1).mean(dim=(1, 2))
        for weight, first, second in zip(weights, *layers, strict=True)
    )
    measured = [distance(few, own) for own in (few, blurred(few, 1), blurred(few, 3))]
    torch.testing.assert_close(measured[1], expected, rtol=1e-3, atol=0)
    assert (measured[0] == 0).all()
    assert (measured[1] < measured[2]).all()


@torch.no_grad()
def test_fid_is_that_of_torch_fidelity_on_timms_inception(images, tmp_path):
    settings = Features(name="imagenet", arch=INCEPTION, pretrained=True)
    fetch_weights(settings, file := tmp_path / "inception.safetensors")
    embed, (first, second) = embedder(settings, file, images.shape, CPU), images.chunk(2)
    network = timm.create_model(INCEPTION, pretrained=True, num_classes=0).eval()
    scaling = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    real, groups = embed(first).double(), np.arange(len(first))
    expected = network(transforms.normalize(first, *scaling)).double()
    torch.testing.assert_close(real, expected, rtol=1e-3, atol=1e-3)

    reference = Reference(real.numpy(), groups, np.full(len(real), 1 / len(real)))
    others = [embed(own).double() for own in (second, blurred(second, 1), blurred(second, 3))]
    distances = [frechet_distance(own.numpy(), groups, reference, 0)[0] for own in others]
    statistics = map(fid_features_to_statistics, (others[1], real))
    (theirs,) = fid_statistics_to_metric(*statistics, verbose=False).values()
    assert distances[1] == pytest.approx(theirs, rel=1e-4)
    assert distances == sorted(distances)


def test_torchvisions_inception_is_not_taken_for_that_of_the_published_fid(tmp_path):
    with pytest.raises(AuditError, match="under `features`"):
        fetch_standard("inception", published(INCEPTION), tmp_path / "inception.safetensors")
