import numpy as np
import pytest
import timm
import torch
from helpers import samples_table
from pytorch_grad_cam import GradCAM

from shortcut_audit.audits.shortcut.energy import energy, heat_maps
from shortcut_audit.data.conditions import Condition
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.heat_maps import grad_cam, target_layer
from shortcut_audit.models.torch_classifier import TorchClassifier, new_classifier
from shortcut_audit.models.training import Examples, train

LABELS = np.arange(480) % 2
SAMPLES = samples_table(LABELS, split=np.repeat(["train", "val", "test"], [300, 30, 150]))
IMAGES = np.random.default_rng(0).integers(80, 120, size=(480, 1, 64, 64), dtype=np.uint8)
# The patch lands anywhere, so that a map must find it, and cannot have learned its place.
PATCH = Marker(size=0.2, position="centre", jitter=0.35)
TESTED = Condition(IMAGES, np.arange(330, 480), Stamp(PATCH, SAMPLES))


def small_vit():
    torch.manual_seed(0)
    options = {"embed_dim": 32, "depth": 2, "num_heads": 2, "reg_tokens": 2, "num_classes": 2}
    network = timm.models.VisionTransformer(img_size=64, patch_size=8, **options)
    return TorchClassifier(network, Description("vit", 0, ["a", "b"], 64, 3, [0.5], [0.25]))


@pytest.fixture(scope="module", params=["cnn", "vit"])
def detector(request):
    """A trained patch detector, and how the library should look at it."""
    if request.param == "cnn":
        classifier = new_classifier(Network(width=8), "ab", IMAGES.shape, 0)
        layer, reshape, rate = classifier.network[11], None, 2e-3
    else:
        classifier = small_vit()
        # At a higher rate, the quality of its maps swings with the course of the training.
        layer, rate = classifier.network.blocks[-1].norm1, 3e-4

        def reshape(tokens):
            return tokens[:, 3:].reshape(-1, 8, 8, 32).permute(0, 3, 1, 2)

    planted = Stamp(PATCH, SAMPLES, LABELS == 1)
    examples = (Examples.of(SAMPLES, split, IMAGES, planted) for split in ("train", "val"))
    training = Training(epochs=8, learning_rate=rate)
    assert train(classifier, *examples, training, 0)["val_auc"].max() == 1
    return classifier, layer, reshape


def test_the_planted_patch_is_found(detector):
    maps, masks = grad_cam(detector[0], TESTED, 1), TESTED.edit.masks(TESTED.rows, 64)
    # A transformer's map misses about one patch in twenty.
    assert (energy(maps, masks) > 2).mean() > 0.8
    assert np.nanmedian(energy(maps, np.roll(masks, 32, axis=(1, 2)))) < 1


def test_the_maps_are_those_of_pytorch_grad_cam(detector):
    classifier, layer, reshape = detector
    images = TESTED.batch(np.arange(len(TESTED)), torch.device("cpu"))
    with GradCAM(classifier.requires_grad_(), [layer], reshape) as library:
        expected = library(images, [lambda logits: logits[1] - logits[0]] * len(images))
    # The library scales once more after enlarging, and gives zeros for an empty map.
    ours = heat_maps(heat_maps(grad_cam(classifier, TESTED, 1), 64), 64)
    np.testing.assert_allclose(np.nan_to_num(ours), expected, atol=0.01)


def test_a_map_without_evidence_has_no_energy():
    classifier = new_classifier(Network(width=4), "ab", IMAGES.shape, 0)
    classifier.network[-1].weight.data = torch.tensor([[1.0] * 16, [-1.0] * 16])
    assert np.isnan(energy(grad_cam(classifier, TESTED, 1), np.ones((64, 64), bool))).all()


@pytest.mark.parametrize(
    ("arch", "size", "layer", "side"),
    [
        ("resnet18", 224, "layer4", 7),
        ("torchvision/resnet50", 32, "layer3", 2),
        ("torchvision/densenet121", 128, "features", 4),
        ("test_convnext", 128, "norm_pre", 4),
        ("swin_tiny_patch4_window7_224", 224, "norm", 7),
        ("deit_tiny_distilled_patch16_224", 48, "blocks.11.norm1", 3),
        ("xcit_nano_12_p16_224", 64, "cls_attn_blocks.1.norm1", 4),
        ("cait_xxs24_224", 64, "blocks_token_only.1.norm1", 4),
        ("torchvision/vit_b_32", 96, "encoder.layers.encoder_layer_11.ln_1", 3),
    ],
)
def test_the_layer_is_found_in_any_family(arch, size, layer, side):
    images = np.random.default_rng(0).integers(256, size=(1, 1, size, size), dtype=np.uint8)
    classifier = new_classifier(Network(arch=arch), "abc", images.shape, 0)
    names = {module: name for name, module in classifier.network.named_modules()}
    assert names[target_layer(classifier)] == layer
    assert grad_cam(classifier, Condition(images, np.arange(1)), 2).shape == (1, side, side)
