from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import samples_table
from safetensors.torch import save_file

from shortcut_audit.api import AuditError, load_classifier
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.classifier import new_classifier, save_classifier
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.pretrained import fetch_weights
from shortcut_audit.models.rehearsal import network_problems
from shortcut_audit.models.training import Examples, train
from shortcut_audit.study.models import Network, Training

LABELS = np.arange(150) % 3
IMAGES = np.random.default_rng(0).integers(100, size=(150, 1, 32, 32), dtype=np.uint8)
IMAGES += (60 * LABELS).astype(np.uint8).reshape(-1, 1, 1, 1)
SAMPLES = samples_table(LABELS, split=["train"] * 120 + ["val"] * 30)
SOME = Condition(IMAGES, np.arange(4))


def trained(seed, samples=SAMPLES, epochs=12):
    classifier = new_classifier(Network(width=4), "abc", IMAGES.shape, seed)
    examples, validation = (Examples.of(samples, split, IMAGES) for split in ("train", "val"))
    settings = Training(epochs=epochs, learning_rate=0.01)
    history = train(classifier, examples, validation, settings, seed)
    return predict(classifier, validation.condition), history


def test_training_learns_and_keeps_the_best_epoch():
    probabilities, history = trained(0)
    assert (probabilities.argmax(axis=1) == LABELS[120:]).all()
    loss = -np.log(probabilities[np.arange(30), LABELS[120:]]).mean()
    assert loss == pytest.approx(history["val_loss"].min())


def test_the_seed_alone_decides_the_result():
    first, again, other = (trained(seed, epochs=1)[0] for seed in (0, 0, 1))
    assert (first == again).all()
    assert not np.allclose(first, other)


def test_a_class_without_training_images_is_refused():
    with pytest.raises(AuditError, match="lack the class 'c'"):
        trained(0, SAMPLES[SAMPLES["label"] < 2])


@pytest.mark.parametrize(
    "arch", ["small_cnn", "timm/resnet10t", "test_vit", "torchvision/shufflenet_v2_x0_5"]
)
def test_a_checkpoint_carries_its_preprocessing(arch, tmp_path):
    network = Network(arch=arch, input={"mean": [0.1], "std": [3]})
    classifier = new_classifier(network, "abc", IMAGES.shape, 0)
    save_classifier(classifier, tmp_path / "m.safetensors")
    loaded = load_classifier(tmp_path / "m.safetensors")
    assert (loaded.description.mean, loaded.description.classes) == ([0.1], ["a", "b", "c"])
    np.testing.assert_array_equal(predict(loaded, SOME), predict(classifier, SOME))


def from_file(arch, tensors, folder):
    save_file(tensors, folder / "given.safetensors")
    network = Network(arch=arch, pretrained=folder / "given.safetensors")
    fetch_weights(network, folder / "kept.safetensors")
    return new_classifier(network, "abc", IMAGES.shape, 0, folder / "kept.safetensors")


@pytest.mark.parametrize(
    ("arch", "build", "body"),
    [
        ("resnet10t", lambda: timm.create_model("resnet10t", num_classes=7), "conv1.0.weight"),
        ("test_vit", lambda: timm.create_model("test_vit"), "blocks.0.attn.qkv.weight"),
        ("torchvision/squeezenet1_1", torchvision.models.squeezenet1_1, "features.0.weight"),
    ],
)
def test_pretrained_weights_arrive_under_a_new_head(arch, build, body, tmp_path):
    tensors = build().state_dict()
    classifier = from_file(arch, tensors, tmp_path)
    assert torch.equal(classifier.network.state_dict()[body], tensors[body])
    assert predict(classifier, SOME).shape == (4, 3)
    del tensors[body]
    with pytest.raises(AuditError, match=body):
        from_file(arch, tensors, tmp_path)


def test_weights_that_need_unpickling_are_refused(tmp_path):
    torch.save({"weight": Path("x")}, tmp_path / "w.pt")
    with pytest.raises(AuditError, match="never unpickled"):
        fetch_weights(Network(arch="resnet18", pretrained=tmp_path / "w.pt"), tmp_path / "out")


def test_wrong_names_and_sizes_are_found_beforehand():
    networks = [Network(arch=a) for a in ("resnet10t", "resnett18", "torchvision/alexnet")]
    name, size = network_problems(networks, 16, "cpu")
    assert "Did you mean 'resnet18'" in name
    assert "alexnet cannot take images of 16 px" in size
