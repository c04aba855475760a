"""One network in every form that a user may bring it in."""

import ast
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import timm
import torch
import torchvision
from helpers import COLUMNS, picture, samples_table
from networks import settled, tiny
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors.torch import save_file
from scipy.special import softmax
from torch import nn

from shortcut_audit.api import AuditError, load_classifier
from shortcut_audit.core.files import write_text
from shortcut_audit.core.settings import validated
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.models import chest
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import ExternalModel, OutputSpec
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.pointer import save_pointer
from shortcut_audit.models.external.sources import model_files
from shortcut_audit.models.external.tables import listed_probabilities
from shortcut_audit.models.external.verification import verify
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.pipeline.steps.models import fetch_hub_model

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


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return settled(torchvision.models.resnet18(num_classes=2), SCALED)


@pytest.fixture(scope="module")
def weights(network, tmp_path_factory):
    torch.save(network.state_dict(), file := tmp_path_factory.mktemp("own") / "weights.pt")
    return file


def finished(fetched=None, **settings):
    model = validated(
        ExternalModel, {"name": "own", "input": INPUT, "output": "logits"} | settings, ""
    )
    return ExternalClassifier(model, CLASSES, fetched)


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
    transformers.ViTImageProcessor(size=32, image_mean=MEAN, image_std=STD).save_pretrained(folder)
    write_text(fetch_hub_model(str(folder)), folder / "note.txt")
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


@pytest.mark.long
@pytest.mark.parametrize(
    "form", ["torchvision", "timm", "factory", "hub", "script", "export", "onnx"]
)
def test_each_form_gives_the_networks_predictions_and_features(form, network, weights, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        settings = supplied(form, network, weights, tmp_path)
    expected = network(SCALED).softmax(dim=1).numpy()
    own = finished(**settings, known={"/home/s0003.png": float(expected[3, 1])})
    assert verify(own, Cohort(SAMPLES), IMAGES).known["difference"].item() < 1e-4
    save_pointer(own, tmp_path / "kept.safetensors")
    again = load_classifier(tmp_path / "kept.safetensors")
    assert np.ptp(expected[:, 1]) > 0.2
    np.testing.assert_allclose(predict(again, ALL), expected, atol=1e-4)
    pooled = nn.Sequential(*list(network.children())[:-1])(SCALED).flatten(1)
    torch.testing.assert_close(features_of(again, ALL), pooled, atol=1e-3, rtol=1e-3)


def listed(folder, table, options=None, **settings):
    table.to_csv(file := folder / "scores.csv", index=False, **options or {})
    model = ExternalModel(name="own", predictions=file, **{"output": "probabilities"} | settings)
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
        return verify(finished(weights=file), Cohort(SAMPLES), IMAGES)

    torch.manual_seed(0)
    assert tried(Squeezing().eval()).known.empty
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
        ({"output": "probabilities"}, "Set `output` to logits"),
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
        verify(
            finished(**{"arch": "resnet18", "weights": weights} | settings), Cohort(SAMPLES), IMAGES
        )


def test_pickles_changed_files_and_programs_in_training_mode_are_refused(network, tmp_path):
    file = tmp_path / "model.pt"
    for content in (network, {"model": network}):
        torch.save(content, file)
        with pytest.raises(AuditError, match=r"never unpickled\. Export it with"):
            finished(arch="resnet18", weights=file)
    torch.save(network.state_dict(), file)
    save_pointer(finished(arch="resnet18", weights=file), kept := tmp_path / "kept.safetensors")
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
    reader = TensorAdapter("own", OutputSpec(**settings), list("abc")[: len(outputs)], CLASSES)
    logits = reader.logits(torch.tensor(np.array([outputs])))
    assert logits.softmax(dim=1)[0, 1].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("output", "outputs", "message"),
    [
        ("logits", [[0.2, 0.8], [0.6, 0.4]], "Set `output` to probabilities"),
        ("probabilities", [[0.9, 0.4], [0.1, 0.5]], "multi-label"),
        ("probabilities", [[0.9, 0.8], [0.1, 0.2]], "several models or folds"),
        ("logits", [[-1, 2, 3], [0, 1, -2]], "has 3 outputs"),
    ],
)
def test_outputs_that_are_not_as_declared_are_caught(output, outputs, message):
    with pytest.raises(AuditError, match=message):
        OutputAdapter("own", OutputSpec(output=output), [], CLASSES).require_as_declared(
            np.array(outputs)
        )


def traced(network, folder, example=SCALED):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(network, example, check_trace=False).save(file := folder / "m.pt")
    return file


def exported(network, folder, example=SCALED[:1], **options):
    with warnings.catch_warnings(action="ignore"):
        file = folder / "m.onnx"
        torch.onnx.export(network, (example,), file, dynamo=False, output_names=["y"], **options)
    return file


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def scores_of(**settings):
    verify(own := finished(**settings), Cohort(SAMPLES), IMAGES)
    return predict(own, ALL)[:, 1]


def channels_last(network, folder):
    turned = nn.Sequential(Lambda(lambda x: x.permute(0, 3, 1, 2)), network).eval()
    return exported(turned, folder, SCALED[:1].movedim(1, -1))


def zip_map(network, folder):
    """As scikit-learn's converter writes it, with the classes in the other order."""
    model = onnx.load(file := exported(nn.Sequential(network, Lambda(torch.neg)).eval(), folder))
    names = {"domain": "ai.onnx.ml", "classlabels_strings": CLASSES[::-1]}
    model.graph.node.append(onnx.helper.make_node("ZipMap", ["y"], ["named"], **names))
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    model.graph.output[0].CopyFrom(onnx.ValueInfoProto(name="named"))
    onnx.save(model, file)
    return file


def named_in_metadata(network, folder):
    model = onnx.load(file := exported(nn.Sequential(network, Lambda(torch.neg)).eval(), folder))
    onnx.helper.set_model_props(model, {"names": "{0: 'Class1', 1: 'Class0'}"})
    onnx.save(model, file)
    return file


def built_for(size):
    def write(network, folder):
        reshaped = nn.Sequential(Lambda(lambda x: x.view(size, 3, 32, 32)), network).eval()
        return traced(reshaped, folder, SCALED[:size])

    return write


@pytest.mark.parametrize(
    ("write", "tolerance"),
    [
        (channels_last, 1e-4),
        (zip_map, 1e-4),
        (named_in_metadata, 1e-4),
        (built_for(1), 1e-4),
        (built_for(4), 1e-4),
        (lambda network, folder: traced(network.half(), folder, SCALED.half()), 0.01),
    ],
)
def test_a_program_is_fed_in_the_way_that_it_takes(tmp_path, write, tolerance):
    expected = (network := tiny(SCALED))(SCALED).softmax(dim=1)[:, 1]
    assert scores_of(weights=write(network, tmp_path)) == pytest.approx(expected, abs=tolerance)


def test_a_quantised_model_gets_its_scores_for_single_images(tmp_path):
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}, "y": {0: "n"}}}
    file = tmp_path / "int8.onnx"
    quantize_dynamic(
        exported(tiny(SCALED), tmp_path, **options), file, weight_type=QuantType.QUInt8
    )
    session = onnxruntime.InferenceSession(file)
    alone = np.concatenate([session.run(None, {"x": own[None].numpy()})[0] for own in SCALED])
    assert np.abs(session.run(None, {"x": SCALED.numpy()})[0] - alone).max() > 0.005
    assert scores_of(weights=file) == pytest.approx(softmax(alone, axis=1)[:, 1], abs=1e-4)


def test_batch_statistics_and_an_oblong_input_are_refused(tmp_path):
    with pytest.raises(AuditError, match=r"Call model\.eval"):
        scores_of(weights=traced(tiny(SCALED).train(), tmp_path))
    with pytest.raises(
        AuditError, match=r"\[1, 3, 32, 48\].*not square needs an `input.transform`"
    ):
        scores_of(weights=exported(tiny(oblong := torch.rand(4, 3, 32, 48)), tmp_path, oblong[:1]))


def test_torchvisions_weights_load_under_a_name_that_timm_has_too(tmp_path):
    network = settled(torchvision.models.efficientnet_b0(num_classes=2), SCALED)
    torch.save(network.state_dict(), file := tmp_path / "w.pt")
    expected = network(SCALED).softmax(dim=1)[:, 1]
    assert scores_of(arch="efficientnet_b0", weights=file) == pytest.approx(expected, abs=1e-4)


def test_an_architecture_that_may_transform_its_input_is_asked_about(tmp_path):
    options = {
        "num_classes": 2,
        "transform_input": True,
        "init_weights": False,
        "aux_logits": False,
    }
    network = settled(torchvision.models.googlenet(**options), SCALED)
    torch.save(network.state_dict(), file := tmp_path / "w.pt")
    with pytest.raises(AuditError, match="Set `as_published: true`"):
        scores_of(arch="googlenet", weights=file)
    found = scores_of(arch="googlenet", weights=file, as_published=True)
    assert found == pytest.approx(network(SCALED).softmax(dim=1)[:, 1], abs=1e-3)


@pytest.mark.parametrize("as_published", [True, False])
def test_an_architecture_that_timm_builds_in_two_ways_is_asked_about(tmp_path, as_published):
    save_file(timm.create_model("fbnetc_100").state_dict(), file := tmp_path / "w.safetensors")
    options = {"num_classes": 2, "pretrained_cfg_overlay": {"file": str(file)}}
    network = settled(timm.create_model("fbnetc_100", as_published, **options), SCALED)
    torch.save(network.state_dict(), file := tmp_path / "w.pt")
    with pytest.raises(AuditError, match="Set `as_published: true`"):
        scores_of(arch="fbnetc_100", weights=file)
    found = predict(finished(arch="fbnetc_100", weights=file, as_published=as_published), ALL)
    assert found == pytest.approx(network(SCALED).softmax(dim=1), abs=1e-3)


def test_no_other_architecture_of_timm_depends_on_being_pretrained():
    """If this fails with a newer timm, see whether `published_options` needs the newcomer."""
    branching = {
        function.name
        for file in Path(timm.models.__file__).parent.glob("[!_]*.py")
        for function in ast.parse(file.read_text(encoding="utf-8")).body
        for node in ast.walk(function)
        if isinstance(node, ast.If | ast.IfExp)
        and any(getattr(name, "id", "") == "pretrained" for name in ast.walk(node.test))
    }
    # The iFormer only reads its file in another way.
    assert branching - {"_create_iformer"} == {"fbnetc_100"}


@pytest.mark.parametrize("form", ["torchvision", "factory"])
def test_averaged_weights_need_a_key_or_known_scores(form, network, weights, tmp_path):
    state, expected = network.state_dict(), network(SCALED).softmax(dim=1)[:, 1]
    settings = supplied(form, network, weights, tmp_path) | {"weights": tmp_path / "both.pt"}
    swapped = state | {key: state[key].flip(0) for key in ("fc.weight", "fc.bias")}
    torch.save({"model": state, "model_ema": swapped}, settings["weights"])
    surest = int((expected - 0.5).abs().argmax())
    path, score = SAMPLES.at[surest, "path"], float(expected[surest])
    for known in ({}, {path: 1 - score}):
        with pytest.raises(AuditError, match=r"'model', 'model_ema'\. Name .* `weights_key`"):
            scores_of(**settings, known=known)
    assert scores_of(**settings, known={path: score}) == pytest.approx(expected, abs=1e-4)
    assert scores_of(**settings, weights_key="model_ema") == pytest.approx(1 - expected, abs=1e-4)


@pytest.mark.parametrize("links", [["m.onnx", "m.data"], ["m.onnx"]])
def test_an_onnx_model_and_its_data_may_be_links(tmp_path, links):
    model = onnx.load(exported(network := tiny(SCALED), tmp_path))
    for name in ("store", "snapshot"):
        (tmp_path / name).mkdir()
    external = {"save_as_external_data": True, "location": "m.data", "size_threshold": 500}
    onnx.save(model, tmp_path / "store/m.onnx", **external)
    data = tmp_path / "store/m.data"
    if "m.data" in links:  # A cache names its files by their hashes.
        data = data.rename(tmp_path / "0a1b")
        (tmp_path / "snapshot/m.data").symlink_to(data)
    (file := tmp_path / "snapshot/m.onnx").symlink_to("../store/m.onnx")
    assert scores_of(weights=file) == pytest.approx(network(SCALED).softmax(1)[:, 1], abs=1e-4)
    assert data in [path.resolve() for path in model_files(finished(weights=file).definition)]
    data.unlink()
    with pytest.raises(AuditError, match=r"keeps its weights in 'm\.data', which is no file"):
        finished(weights=file)


@pytest.mark.parametrize("record", [b'"cuda", "index": 1', b'"mps", "index": 0'])
def test_a_program_from_another_device_gives_its_scores_on_the_cpu(tmp_path, record):
    shifted = Lambda(lambda images: images + torch.ones(1, device=images.device))
    network = nn.Sequential(shifted, tiny(SCALED + 1)).eval()
    torch.export.save(torch.export.export(network, (SCALED[:4],)), tmp_path / "cpu.pt2")
    file = tmp_path / "gpu.pt2"
    with zipfile.ZipFile(tmp_path / "cpu.pt2") as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b'"cpu", "index": null', record)
            new.writestr(name, content.replace(b"X\x03\0\0\0cpu", b"X\x03\0\0\0mps"))
    assert scores_of(weights=file) == pytest.approx(network(SCALED).softmax(1)[:, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        (["class_1", "class_0"], {}, [0, 1]),
        (["CLASS1", "healthy"], {}, [1, 0]),
        (["mel", "No_Finding"], {"MEL": "class1", "No Finding": "class0"}, [1, 0]),
        (["LABEL_0", "LABEL_1"], {}, [0, 1]),
    ],
)
def test_outputs_find_their_classes_by_name(names, labels, expected):
    assert OutputAdapter("own", OutputSpec(), names, CLASSES, labels=labels).columns(2) == expected


def test_a_results_folder_opens_from_elsewhere(tmp_path, monkeypatch):
    (study := tmp_path / "study").mkdir()
    monkeypatch.chdir(study)
    traced(network := tiny(SCALED), study)
    save_pointer(finished(weights="m.pt"), study / (kept := "results/s/models/finished/own"))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(study / "results", "results")
    assert predict(load_classifier(kept), ALL) == pytest.approx(
        network(SCALED).softmax(1), abs=1e-4
    )
    study.rename(moved := tmp_path / "moved")
    assert load_classifier(moved / kept).description == load_classifier(kept, moved).description
    with pytest.raises(AuditError, match="the `folder` that it ran in"):
        load_classifier(kept)


def test_two_factories_each_get_their_own_module_of_one_name(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "layers.py").write_text(f"NAMES = ['{name}', 'other']")
        code = "import layers, torch\nclass Net(torch.nn.Module):\n    classes = layers.NAMES"
        (tmp_path / name / "nets.py").write_text(code)
        assert finished(factory=f"{tmp_path / name}/nets.py:Net").adapter.names == [name, "other"]


def test_one_logit_and_a_head_in_another_order_follow_the_names():
    logits = OutputSpec(output="logits")
    lone = OutputAdapter("own", logits, ["class1", "healthy"], CLASSES).probabilities(
        np.array([[3.0]])
    )
    assert lone[0, 1] == pytest.approx(0.047, abs=1e-3)
    swapped = OutputSpec(output="logits", head=["class1", "class0"])
    assert OutputAdapter("own", swapped, ["class1", "class0", "x"], CLASSES).columns(3) == [1, 0]


def test_an_export_with_a_largest_batch_gets_no_larger_one(tmp_path):
    bounded = ({0: torch.export.Dim("n", max=9)},)
    program = torch.export.export(network := tiny(SCALED), (SCALED[:4],), dynamic_shapes=bounded)
    torch.export.save(program, file := tmp_path / "m.pt2")
    assert scores_of(weights=file) == pytest.approx(network(SCALED).softmax(1)[:, 1], abs=1e-4)


def test_new_weights_in_a_hub_folder_change_the_checkpoint_that_all_jobs_read(network, tmp_path):
    """Snakemake compares small inputs by content, so an equal one would hide them after a kill."""
    (folder := tmp_path / "hub").mkdir()
    settings, kept = as_transformer(network, folder), tmp_path / "kept.safetensors"
    save_pointer(finished(**settings), kept)
    before = kept.read_bytes()
    as_transformer(torchvision.models.resnet18(num_classes=2), folder)
    with pytest.raises(AuditError, match="has changed"):
        load_classifier(kept)
    save_pointer(finished(**settings), kept)
    assert kept.read_bytes() != before
