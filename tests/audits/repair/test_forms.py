"""The weights that a user gets back give the audited scores in their own library."""

import shutil

import numpy as np
import pytest
import torch
from helpers import HOME
from safetensors.torch import load_file, save_file
from scipy.special import softmax
from torch import nn
from worlds import network, world

from shortcut_audit.api import AuditError, load_classifier
from shortcut_audit.audits.repair.last_layer import LastLayer
from shortcut_audit.audits.repair.methods import Head
from shortcut_audit.audits.repair.steps.networks import TENSORS, save_repaired
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.pointer import save_pointer
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.models.tensors import save_tensors
from shortcut_audit.study.schema import Study

IMAGES = world(8).images[:, None]
FEW, BATCH = Condition(IMAGES, np.arange(8)), torch.from_numpy(IMAGES) / 255
GREY = {"input": {"size": 32, "channels": 1, "mean": 0, "std": 1}, "output": "logits"}
pytestmark = pytest.mark.filterwarnings("ignore")


def with_new_head(folder, fetched=None, **definition):
    """Returns the scores of a random last layer, after saving the model with it."""
    classifier = ExternalClassifier(Definition(name="m", **definition), ["a", "b"], fetched)
    save_pointer(classifier, folder / "old.safetensors")
    features = features_of(classifier, FEW).numpy()
    slopes = np.random.default_rng(0).normal(size=(2, features.shape[1]))
    slopes /= (features @ slopes.T).std(axis=0).max()
    layer = LastLayer.of(classifier, FEW)
    head = Head(slopes, -(features @ slopes.T).mean(axis=0) * layer.has_bias)
    written = layer.written(classifier.module.state_dict(), head)
    save_tensors(written, {}, folder / "changed" / TENSORS)
    names = "old.safetensors", "changed", "new.safetensors", "weights"
    save_repaired(*(folder / name for name in names))
    expected = softmax(head(features), axis=1)
    assert predict(load_classifier(folder / "new.safetensors"), FEW) == close_to(expected)
    return close_to(expected[:, 1])


def close_to(scores):
    return pytest.approx(scores, abs=2e-3)


@torch.no_grad()
def second(outputs):
    return outputs.softmax(dim=1)[:, 1].numpy()


@pytest.mark.parametrize(
    ("name", "save", "load"),
    [("weights.pt", torch.save, torch.load), ("weights.safetensors", save_file, load_file)],
)
def test_a_state_dict_comes_back_as_one_and_the_owners_file_is_unchanged(
    name, save, load, tmp_path
):
    save(network().state_dict(), file := tmp_path / name)
    content, code = file.read_bytes(), shutil.copy(HOME / "tests/worlds.py", tmp_path / "nets.py")
    expected = with_new_head(tmp_path, factory=f"{code}:network", weights=file, **GREY)
    (module := network()).load_state_dict(load(tmp_path / "weights" / name))
    assert second(module(BATCH)) == expected
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    ("module", "declared", "score"),
    [
        (network(outputs=1), {}, lambda out: out[:, 0].sigmoid()),
        (network(outputs=1, last=nn.Sigmoid()), {"output": "probabilities"}, lambda out: out[:, 0]),
        (network(), {"head": ["1", "0"]}, lambda out: out.softmax(dim=1)[:, 0]),
        (network(last=nn.Softmax(1)), {"output": "probabilities", "head": "1"}, lambda o: o[:, 1]),
        (network(outputs=3), {"head": "2", "multi_label": True}, lambda out: out[:, 2].sigmoid()),
    ],
)
def test_a_script_with_any_kind_of_output(module, declared, score, tmp_path):
    torch.jit.script(module).save(tmp_path / "net.pt")
    expected = with_new_head(tmp_path, weights=tmp_path / "net.pt", **GREY | declared)
    outputs = torch.jit.load(tmp_path / "weights/net.pt")(BATCH).detach()
    assert score(outputs).numpy() == expected
    assert outputs.shape[1] < 3 or not outputs[:, :2].any()


def test_an_exported_program(tmp_path):
    torch.export.save(torch.export.export(network(), (BATCH,)), tmp_path / "net.pt2")
    expected = with_new_head(tmp_path, weights=tmp_path / "net.pt2", **GREY)
    assert second(torch.export.load(tmp_path / "weights/net.pt2").module()(BATCH)) == expected


def flat(*layers):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 4, 32), nn.Tanh(), *layers).eval()


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize(
    "module",
    [
        flat(nn.Flatten(), nn.Linear(4, 2)),
        flat(nn.Flatten(), nn.Linear(4, 2, bias=False)),
        flat(nn.Conv2d(4, 2, 1), nn.Flatten()),
        # A third axis turns Gemm into MatMul and Add.
        flat(nn.Flatten(), nn.Unflatten(1, (1, 4)), nn.Linear(4, 2), nn.Flatten()),
    ],
)
def test_an_onnx_file_with_any_kind_of_last_layer(module, is_split, tmp_path):
    import onnx
    import onnxruntime

    torch.onnx.export(module, (BATCH,), file := tmp_path / "net.onnx", dynamo=False)
    if is_split:
        options = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
        onnx.save(onnx.load(file), file, **options)
    content, expected = file.read_bytes(), with_new_head(tmp_path, weights=file, **GREY)
    shutil.move(tmp_path / "weights", tmp_path / "elsewhere")
    session = onnxruntime.InferenceSession(tmp_path / "elsewhere/net.onnx")
    (given,) = session.get_inputs()
    assert second(torch.from_numpy(session.run(None, {given.name: BATCH.numpy()})[0])) == expected
    assert file.read_bytes() == content


def test_a_hugging_face_folder(tmp_path):
    import transformers as hf

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = hf.ViTConfig(image_size=32, patch_size=16, num_attention_heads=2, **sizes)
    hf.ViTForImageClassification(config).save_pretrained(folder := tmp_path / "hub")
    hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    expected = with_new_head(tmp_path, folder, hub=str(folder))
    processor = hf.AutoImageProcessor.from_pretrained(tmp_path / "weights")
    inputs = processor(list(np.moveaxis(IMAGES.repeat(3, axis=1), 1, -1)), return_tensors="pt")
    module = hf.AutoModelForImageClassification.from_pretrained(tmp_path / "weights")
    assert second(module(**inputs).logits) == expected


def test_scores_that_no_last_layer_gives_are_refused(tmp_path):
    torch.jit.script(network(last=nn.Tanh())).save(tmp_path / "net.pt")
    with pytest.raises(AuditError, match="not those of one last linear layer"):
        with_new_head(tmp_path, weights=tmp_path / "net.pt", **GREY)


@pytest.mark.parametrize(
    ("model", "repair", "words"),
    [
        ({"weights": "net.onnx", **GREY}, {"methods": "fine_tune"}, "is an ONNX model"),
        ({"predictions": "p.csv", "output": "logits"}, {"remove": "corner"}, "is a table of"),
        ({}, {"remove": "background"}, "needs masks or boxes"),
        ({}, {"model": "our"}, "Did you mean 'ours'"),
        ({}, {"markers": ["ruler"]}, "The study has 'corner'"),
    ],
)
def test_a_repair_that_cannot_be_made_says_what_can(model, repair, words):
    with pytest.raises(ValueError, match=words):
        Study(
            name="s",
            dataset={"format": "phantom"},
            models=[{"name": "ours"} | model],
            repair=repair,
        )
