"""One network in every form that a user may bring it in."""

import argparse
import warnings

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import torchvision
from helpers import COLUMNS, picture, samples_table
from safetensors.torch import save_file
from torch import nn

from shortcut_audit.api import AuditError, load_classifier
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models import chest
from shortcut_audit.models.finished.answers import Reader
from shortcut_audit.models.finished.classifier import FinishedClassifier
from shortcut_audit.models.finished.outputs import TensorReader
from shortcut_audit.models.finished.tables import listed_probabilities
from shortcut_audit.models.finished.verification import verify
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.steps import fetch_model, fetch_weights
from shortcut_audit.study.dataset import Source
from shortcut_audit.study.finished import Answers, Finished
from shortcut_audit.study.loading import validated

CLASSES, SAMPLES = ["class0", "class1"], samples_table([0, 1] * 5 + [0])
IMAGES = np.array([[np.asarray(picture(3 * n + c)) for c in range(3)] for n in range(11)])
ALL = Condition(IMAGES, np.arange(11))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
INPUT = {"size": 32, "mean": MEAN, "std": STD}
SCALED = (torch.tensor(IMAGES) / 255 - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(
    3, 1, 1
)
FACTORY = (
    "import torchvision\n\ndef build():\n    return torchvision.models.resnet18(num_classes=2)\n"
)


def settled(network, images=SCALED):
    """With the batch statistics of these images, so that its answers vary."""
    for layer in (m for m in network.modules() if isinstance(m, nn.BatchNorm2d)):
        layer.momentum = 1.0
    with torch.no_grad():
        network.train()(images)
    return network.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return settled(torchvision.models.resnet18(num_classes=2))


@pytest.fixture(scope="module")
def weights(network, tmp_path_factory):
    torch.save(network.state_dict(), file := tmp_path_factory.mktemp("own") / "weights.pt")
    return file


def finished(fetched=None, **settings):
    model = validated(Finished, {"name": "own", "input": INPUT, "output": "logits"} | settings, "")
    return FinishedClassifier(model, CLASSES, fetched)


def as_transformer(network, folder):
    import transformers

    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    config = transformers.ResNetConfig(**sizes, id2label={0: "Class1", 1: "Class0"})
    twin, own = transformers.ResNetForImageClassification(config), network.state_dict()
    # The two list a block's shortcut at its opposite ends.
    ours = sorted(own, key=lambda key: "downsample" in key)
    theirs = sorted(twin.state_dict(), key=lambda key: "shortcut" in key)
    state = {
        b: own[a].flip(0) if a.startswith("fc") else own[a]
        for a, b in zip(ours, theirs, strict=True)
    }
    twin.load_state_dict(state)
    twin.save_pretrained(folder)
    transformers.ConvNextImageProcessor(image_mean=MEAN, image_std=STD).save_pretrained(folder)
    fetch_model.main(str(folder), folder / "note.txt")
    return {
        "hub": str(folder),
        "input": {"size": 32},
        "output": None,
        "fetched": folder / "note.txt",
    }


def supplied(form, network, weights, folder):
    file, state, example = folder / "model.pt", network.state_dict(), (SCALED[:4],)
    match form:
        case "torchvision":
            return {"arch": "torchvision/resnet18", "weights": weights}
        case "timm":
            save_file(state, file := folder / "model.safetensors")
            return {"arch": "timm/resnet18", "weights": file}
        case "factory":
            (folder / "nets.py").write_text(FACTORY)
            wrapped = {f"module._orig_mod.{key}": own for key, own in state.items()}
            optimiser = {"state": {0: {"exp_avg": torch.ones(1)}}}
            torch.save({"epoch": 3, "optimizer": optimiser, "net": wrapped}, file)
            return {"factory": f"{folder}/nets.py:build", "weights": file}
        case "hub":
            return as_transformer(network, folder)
        case "script":
            torch.jit.script(network).save(file)
        case "export":
            torch.export.save(torch.export.export(network, example), file := folder / "model.pt2")
        case "onnx":
            torch.onnx.export(network, example, file := folder / "model.onnx", verbose=False)
    return {"weights": file}


@pytest.mark.parametrize(
    "form", ["torchvision", "timm", "factory", "hub", "script", "export", "onnx"]
)
def test_each_form_gives_the_networks_predictions_and_features(form, network, weights, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        settings = supplied(form, network, weights, tmp_path)
    expected = network(SCALED).softmax(dim=1).numpy()
    own = finished(**settings, known={"/home/s0003.png": float(expected[3, 1])})
    assert verify(own, SAMPLES, IMAGES)["difference"].item() < 1e-4
    own.save(tmp_path / "kept.safetensors")
    again = load_classifier(tmp_path / "kept.safetensors")
    assert np.ptp(expected[:, 1]) > 0.2
    np.testing.assert_allclose(predict(again, ALL), expected, atol=1e-4)
    pooled = nn.Sequential(*list(network.children())[:-1])(SCALED).flatten(1)
    torch.testing.assert_close(features_of(again, ALL), pooled, atol=1e-3, rtol=1e-3)


def listed(folder, table, options=None, **settings):
    table.to_csv(file := folder / "scores.csv", index=False, **options or {})
    model = Finished(name="own", predictions=file, **{"output": "probabilities"} | settings)
    return listed_probabilities(model, SAMPLES, SAMPLES, Source(root=folder, columns=COLUMNS))


def test_a_table_gives_the_networks_predictions_in_any_order_and_layout(network, tmp_path):
    logits = network(SCALED).double()
    logits, expected = logits.numpy(), logits.softmax(dim=1).numpy()
    paths = pd.DataFrame({"File": "D:\\data\\" + SAMPLES["path"]})
    tables = [
        listed(tmp_path, paths.assign(score=expected[:, 1])[::-1], {"sep": ";", "decimal": ","}),
        listed(tmp_path, paths.assign(Class1=logits[:, 1], class0=logits[:, 0]), output="logits"),
        listed(tmp_path, SAMPLES[["sample_id"]].assign(a=0.5, b=expected[:, 1]), head="b"),
    ]
    np.testing.assert_allclose(tables, [expected] * 3, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "no row for 1 of the 11 test images"),
        (lambda table: pd.concat([table, table[:1]]), "several rows"),
        (lambda table: table.assign(score=[None, *[0.5] * 10]), "row 2 .*no score"),
        (lambda table: table.assign(score=55), "Divide them by 100"),
        (lambda table: table.assign(other=0.1), "Which of 'score', 'other' has the scores"),
        (lambda table: table.rename(columns={"score": "class0"}), "has the scores"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, change, message):
    with pytest.raises(AuditError, match=message):
        listed(tmp_path, change(SAMPLES[["path"]].assign(score=np.linspace(0, 1, 11))))


def test_one_logit_among_several_columns_is_not_taken_for_a_sigmoid(tmp_path):
    table = SAMPLES[["path"]].assign(first=1, second=np.linspace(-2, 2, 11))
    with pytest.raises(AuditError, match="sigmoid of its own"):
        listed(tmp_path, table, output="logits", head="second")
    assert listed(tmp_path, table, output="logits", head="second", multi_label=True)[5, 1] == 0.5


def test_a_trace_with_dropout_is_refused_and_a_squeezed_output_is_not(tmp_path):
    class Squeezing(nn.Module):
        def forward(self, images):
            return nn.functional.dropout(images, 0.9, self.training).mean(dim=(1, 2, 3)).squeeze()

    def tried(network):
        with warnings.catch_warnings(action="ignore"):
            torch.jit.trace(network, SCALED, check_trace=False).save(file := tmp_path / "m.pt")
        return verify(finished(weights=file), SAMPLES, IMAGES)

    torch.manual_seed(0)
    assert tried(Squeezing().eval()).empty
    with pytest.raises(AuditError, match="other scores in another batch"):
        tried(Squeezing())


def test_a_chest_model_is_multi_label_and_brings_its_scaling(tmp_path):
    name, grey = "densenet121-res224-all", IMAGES[:, :1]
    scaled = torch.tensor(grey) / 255 * 2048 - 1024
    network = settled(chest.chest_network(name, 18), scaled)
    torch.save(network.state_dict(), file := tmp_path / "chest.pt")
    own = finished(arch=f"xrv/{name}", weights=file, input={"size": 32}, head="7")
    found = predict(own, Condition(grey, ALL.rows))[:, 1]
    np.testing.assert_allclose(found, network(scaled)[:, 7].sigmoid(), atol=1e-4)
    assert chest.pathologies(name)[7] == "Effusion"


def test_published_weights_keep_their_head_and_their_scaling(tmp_path):
    model = {"arch": "resnet18.a1_in1k", "weights": "published", "input": {"size": 32}}
    fetch_weights.main(Finished(name="own", **model).published, file := tmp_path / "w.safetensors")
    network = timm.create_model(model["arch"], pretrained=True).eval().requires_grad_(False)
    scaling = torchvision.transforms.Normalize(*map(network.pretrained_cfg.get, ("mean", "std")))
    expected = network(scaling(torch.tensor(IMAGES) / 255))[:, [5, 2]].softmax(dim=1)
    np.testing.assert_allclose(
        predict(finished(file, **model, head=[5, 2]), ALL), expected, atol=1e-4
    )


def test_channel_order_and_layout_are_the_declared_ones(tmp_path):
    class FirstChannel(nn.Module):
        def forward(self, images):
            return images[:, 0, 0, :1]

    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(FirstChannel(), torch.zeros(1, 32, 32, 3)).save(file := tmp_path / "m.pt")
    given = {"size": 32, "mean": [0, 0, 0], "std": 1, "order": "bgr", "layout": "nhwc"}
    own = finished(weights=file, input=given, output="probabilities")
    assert predict(own, ALL)[:, 1] == pytest.approx(IMAGES[:, 2, 0, 0] / 255, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": "probabilities"}, "Set `output: logits`"),
        ({"input": INPUT | {"std": 1e4}}, "nearly the same probabilities"),
        ({"known": {"s0001.png": [0.999, 0.001]}}, "should give .* for s0001.png"),
        ({"known": {"other.png": 0.5}}, "not one image among the samples"),
        ({"arch": "resnet34"}, "does not fit the network: it lacks 'layer1.2.conv1.weight'"),
        ({"arch": None}, "weights without a network"),
        ({"head": "Effusion"}, "no output 'Effusion'"),
        ({"head": "1"}, "Set `multi_label"),
        ({"input": {"size": 32}}, "lacks 'mean', 'std'"),
        ({"arch": None, "factory": "torchvision.models:nothing"}, "no function 'nothing'"),
    ],
)
def test_a_mistaken_declaration_is_caught(weights, settings, message):
    with pytest.raises(AuditError, match=message):
        verify(finished(**{"arch": "resnet18", "weights": weights} | settings), SAMPLES, IMAGES)


def test_pickles_changed_files_and_programs_in_training_mode_are_refused(network, tmp_path):
    file = tmp_path / "model.pt"
    for content in (network, {"model": network.state_dict(), "args": argparse.Namespace()}):
        torch.save(content, file)
        with pytest.raises(AuditError, match=r"never unpickled\. Export it with"):
            finished(arch="resnet18", weights=file)
    torch.save(network.state_dict(), file)
    finished(arch="resnet18", weights=file).save(kept := tmp_path / "kept.safetensors")
    file.write_bytes(b"")
    with pytest.raises(AuditError, match="has changed"):
        load_classifier(kept)
    program = torch.export.export(nn.Sequential(nn.Flatten(), nn.Dropout()), (SCALED,))
    torch.export.save(program, file := tmp_path / "model.pt2")
    with pytest.raises(AuditError, match="training mode"):
        finished(weights=file)


@pytest.mark.parametrize(
    ("settings", "outputs", "expected"),
    [
        ({"output": "logits"}, [np.log(3)], 0.75),
        ({"output": "logits", "head": "c", "multi_label": True}, [9, 9, np.log(3)], 0.75),
        ({"output": "logits", "head": "c", "multi_label": False}, np.log([1, 3, 4]), 0.5),
        ({"output": "logits", "head": ["c", "a"]}, np.log([1, 3, 4]), 0.2),
        ({"output": "probabilities", "head": "2"}, [0.9, 0.8, 0.3], 0.3),
    ],
)
def test_a_head_is_read_as_declared(settings, outputs, expected):
    reader = TensorReader("own", Answers(**settings), list("abc")[: len(outputs)], CLASSES)
    logits = reader.logits(torch.tensor(np.array([outputs])))
    assert logits.softmax(dim=1)[0, 1].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("output", "outputs", "message"),
    [
        ("logits", [[0.2, 0.8], [0.6, 0.4]], "Set `output: probabilities`"),
        ("probabilities", [[0.9, 0.8], [0.1, 0.2]], "multi-label"),
        ("logits", [[-1, 2, 3], [0, 1, -2]], "has 3 outputs"),
    ],
)
def test_outputs_that_are_not_as_declared_are_caught(output, outputs, message):
    with pytest.raises(AuditError, match=message):
        Reader("own", Answers(output=output), [], CLASSES).require_as_declared(np.array(outputs))
