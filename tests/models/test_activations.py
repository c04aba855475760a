from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from torch import nn
from torchvision.models import VisionTransformer

from shortcut_audit.api import audit
from shortcut_audit.audits.discovery.extraction import MeasurementExtractor
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.activations import LayerInputs
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.forward_pass import FeatureExtractor
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.models.torch_classifier import TorchClassifier

IMAGES = np.random.default_rng(0).integers(0, 100, (7, 3, 16, 16), np.uint8)
ALL = Condition(IMAGES, np.arange(7))


def convolutional():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 5, 3, padding=1), nn.ReLU(), nn.Conv2d(5, 6, 3, 2, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 2)).eval()


def wrapped(network):
    return TorchClassifier(network, Description("own.py:net", 0, ["a", "b"], 16, 3, [0], [1]))


def test_the_features_are_the_means_and_peaks_of_the_layers_inputs():
    network = convolutional()
    features = MeasurementExtractor(wrapped(network))(ALL).activations
    with torch.no_grad():
        first, last = (network[:end](torch.from_numpy(IMAGES) / 255) for end in (2, 6))
    assert features.means == pytest.approx(np.c_[first.mean(dim=(2, 3)), last], abs=1e-6)
    assert features.peaks == pytest.approx(first.amax(dim=(2, 3)).numpy(), abs=1e-6)
    rows, columns = np.divmod(first.flatten(2).argmax(dim=2).numpy(), 16)
    assert (features.places // 16 == np.stack([rows, columns], axis=2)).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["scripted", "onnx"])
def test_a_saved_program_gives_the_same_features_even_with_a_fixed_batch(form, tmp_path):
    network, example = convolutional(), torch.zeros(4, 3, 16, 16)
    if form == "onnx":
        torch.onnx.export(network, (example,), file := tmp_path / "net.onnx", dynamo=False)
    else:
        torch.jit.script(network).save(file := tmp_path / "net.pt")
    scaling = {"size": 16, "channels": 3, "mean": 0, "std": 1}
    definition = Definition(name="m", weights=file, input=scaling, output="logits")
    measured = MeasurementExtractor(ExternalClassifier(definition, ["a", "b"], None))(ALL)
    expected = MeasurementExtractor(wrapped(network))(ALL)
    assert measured.table == pytest.approx(expected.table, abs=1e-5)
    assert measured.probabilities == pytest.approx(expected.probabilities, abs=1e-5)


def test_a_transformers_features_belong_to_their_own_image():
    """Its attention layers see the tokens of all images interleaved."""
    torch.manual_seed(0)
    classifier = wrapped(VisionTransformer(16, 4, 2, 2, 8, 16, num_classes=2))
    extractor = MeasurementExtractor(classifier)
    together, alone = extractor(ALL), extractor(Condition(IMAGES, np.array([5])))
    assert together.activations.peaks.shape[1] > 0
    assert alone.table == pytest.approx(together.table[[5]], abs=1e-4)
    assert together.probabilities == pytest.approx(predict(classifier, ALL))


@contextmanager
def linear_as_on_mps():
    """Gives `linear` a kernel of its own, so that torch no longer splits it up."""
    with torch.library._scoped_library("aten", "IMPL") as kernels:
        kernels.impl(
            "linear", lambda x, weight, bias=None: (x[..., None, :] * weight).sum(-1), "CPU"
        )
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("setting", [torch.inference_mode, linear_as_on_mps])
@pytest.mark.parametrize(
    "build",
    [
        convolutional,
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3, padding="same"), nn.ConvTranspose2d(4, 4, 2)),
        lambda: VisionTransformer(16, 4, 2, 2, 8, 16, num_classes=2),
        lambda: timm.create_model("test_vit", img_size=16, patch_size=4),
        lambda: timm.create_model("test_convnext", patch_size=1),
    ],
)
@torch.no_grad()
def test_the_same_layers_are_seen_however_torch_dispatches_them(build, setting):
    network, batch, plain, seen = build().eval(), torch.from_numpy(IMAGES) / 255, [], []
    with LayerInputs(plain.append):
        network(batch)
    with setting(), LayerInputs(seen.append):
        network(batch)
    assert len(plain) > 1
    torch.testing.assert_close(seen, plain)


def test_an_audit_inside_inference_mode_reads_the_same_layers():
    """The network sees a bright square, which comes with the label in most images."""
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    images = rng.integers(0, 100, (300, 32, 32, 3), np.uint8)
    images[rng.random(300) < 0.1 + 0.6 * labels, :8, :8] = 255

    def audited():
        network = convolutional()
        network[-1].weight.data *= 300
        quick = {"edited_images": 20, "discovery": {"candidates": 2}, "progress": False}
        return audit(network, images, labels, output="logits", **quick)

    plain = audited()
    with torch.inference_mode():
        inside = audited()
    assert len(plain.tables["members"])
    pd.testing.assert_frame_equal(inside.tables["members"], plain.tables["members"])
    pd.testing.assert_frame_equal(inside.findings, plain.findings)


def test_an_encoder_adds_its_layers_at_its_own_size():
    encoder = TorchClassifier(convolutional(), Description("own.py:net", 0, [], 8, 3, [0], [1]))
    without, with_it = (
        MeasurementExtractor(wrapped(convolutional()), e)(ALL) for e in (None, encoder)
    )
    assert with_it.activations.width == 2 * without.activations.width


class LikeClip(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.texts = convolutional()[:-1], nn.Parameter(torch.randn(2, 6))

    def forward(self, images):
        return (self.texts @ self.body(images).T).T


@pytest.mark.parametrize("batch", [None, 1])
def test_embeddings_are_the_last_layers_inputs_only_if_those_follow_the_images(batch):
    for network in (convolutional(), LikeClip()):
        (classifier := wrapped(network)).batch = batch
        forward_pass = FeatureExtractor(classifier)(ALL, np.array([6, 2]))
        readable = network if isinstance(network, LikeClip) else network[:-1]
        expected = readable(torch.from_numpy(IMAGES[[6, 2]]) / 255).detach().numpy()
        assert forward_pass.embeddings == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_features_are_never_the_texts_of_a_model_like_clip(tmp_path):
    """It has two texts, which look like the features of two images."""
    torch.jit.script(network := LikeClip()).save(file := tmp_path / "net.pt")
    scaling = {"size": 16, "channels": 3, "mean": 0, "std": 1}
    definition = Definition(name="m", weights=file, input=scaling, output="logits")
    classifier = ExternalClassifier(definition, ["a", "b"], None)
    expected = network(torch.from_numpy(IMAGES[:2]) / 255).detach().numpy()
    features = features_of(classifier, Condition(IMAGES, np.arange(2)))
    assert features.numpy() == pytest.approx(expected, abs=1e-5)
