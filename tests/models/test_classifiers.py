import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import torchxrayvision as xrv
from safetensors.torch import save_file

from shortcut_audit.api import AuditError, load_classifier
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.architectures import fetch_weights
from shortcut_audit.models.config import Network
from shortcut_audit.models.dry_run import network_problems
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier, save_classifier

IMAGES = np.random.default_rng(0).integers(256, size=(4, 1, 32, 32), dtype=np.uint8)
SOME = Condition(IMAGES, np.arange(4))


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


def test_a_network_that_timm_builds_differently_when_pretrained_is_loaded_that_way(tmp_path):
    classifier = from_file("fbnetc_100", timm.create_model("fbnetc_100").state_dict(), tmp_path)
    save_classifier(classifier, tmp_path / "m.safetensors")
    loaded = load_classifier(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(predict(loaded, SOME), predict(classifier, SOME))


def test_a_chest_network_sees_images_as_its_own_library_scales_them(tmp_path):
    theirs = xrv.models.DenseNet(op_threshs=torch.full([18], 0.1)).eval()
    classifier = from_file("xrv/densenet121-res224-all", theirs.state_dict(), tmp_path).eval()
    features = theirs.features2(torch.from_numpy(xrv.utils.normalize(IMAGES, 255)))
    expected = classifier.network.classifier(features)
    torch.testing.assert_close(
        classifier(torch.tensor(IMAGES) / 255), expected, atol=0.01, rtol=1e-3
    )
    assert Network(arch="xrv/resnet50-res512-all", pretrained=True).size_in(64) == 512
    assert not network_problems([Network(arch="xrv/resnet50-res512-all")], 32, "cpu")


def test_weights_that_need_unpickling_are_refused(tmp_path):
    torch.save({"weight": Path("x")}, tmp_path / "w.pt")
    with pytest.raises(AuditError, match="never unpickled"):
        fetch_weights(Network(arch="resnet18", pretrained=tmp_path / "w.pt"), tmp_path / "out")


def test_wrong_names_and_sizes_are_found_beforehand():
    networks = [Network(arch=a) for a in ("resnet10t", "resnett18", "torchvision/alexnet")]
    name, size = network_problems(networks, 16, "cpu")
    assert "Did you mean 'resnet18'" in name
    assert "alexnet cannot take images of 16 px" in size


def test_patches_that_would_cut_off_the_edge_are_refused():
    (problem,) = network_problems([Network(arch="vit_tiny_patch16_224")], 72, "cpu")
    assert "last 8 of 72 px. Set its input.size to 80" in problem


def test_a_pickled_chest_network_is_refused_with_advice_that_works(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    arch, theirs = "xrv/densenet121-res224-all", xrv.models.DenseNet()
    torch.save(theirs, file := tmp_path / "published.pt")
    with pytest.raises(AuditError, match="never unpickled") as refusal:
        fetch_weights(Network(arch=arch, pretrained=file), tmp_path / "weights.safetensors")
    name, folder = re.search(r"put its file (\S+) into (.+?), and", str(refusal.value)).groups()
    Path(folder).mkdir(parents=True)
    file.rename(Path(folder, name))
    fetch_weights(Network(arch=arch, pretrained=True), tmp_path / "weights.safetensors")
    assert (tmp_path / "weights.safetensors").is_file()
