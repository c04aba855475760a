import argparse
import pickle
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from helpers import write_pictures
from pickled import History, Marked, Settings
from torch import nn

from shortcut_audit.api import AuditError, load_study
from shortcut_audit.cli import main
from shortcut_audit.models.checkpoints import read_checkpoint
from shortcut_audit.models.external.weights import checkpoint_in

RAW, AVERAGE = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(nn.Linear(2, 2))


def loaded(file, key=None):
    """Returns the weight that reaches a network, and what the checkpoint leaves open."""
    ambiguity = checkpoint_in(file, key).load_into(network := nn.Sequential(nn.Linear(2, 2)))
    return network[0].weight.tolist(), ambiguity


def both(raw_prefix, average_prefix):
    return AVERAGE.state_dict(prefix=average_prefix) | RAW.state_dict(prefix=raw_prefix)


@pytest.mark.parametrize(
    ("content", "raw_key", "average_key"),
    [
        ({"model_ema": AVERAGE.state_dict(), "model": RAW.state_dict()}, "model", "model_ema"),
        ({"teacher": AVERAGE.state_dict(), "student": RAW.state_dict()}, "student", "teacher"),
        ({"model": RAW.state_dict(), "best": AVERAGE.state_dict()}, "model", "best"),
        ({"folds": [RAW.state_dict(), AVERAGE.state_dict()]}, "folds.0", "folds.1"),
        (
            {"state_dict": RAW.state_dict(), "callbacks": {"SWA": {"net": AVERAGE.state_dict()}}},
            "state_dict",
            "callbacks.SWA.net",
        ),
        (both("", "teacher."), ".", "teacher"),
        (both("model.", "ema."), "model", "ema"),
        (both("module.", "module.ema."), "module", "module.ema"),
        ({"state_dict": both("", "ema.")}, "state_dict", "state_dict.ema"),
        ({"model": both("net.", "net_swa.module.")}, "model.net", "model.net_swa.module"),
    ],
)
def test_several_sets_of_weights_ask_for_a_key_that_names_each(
    tmp_path, content, raw_key, average_key
):
    torch.save(content, file := tmp_path / "w.pt")
    weight, ambiguity = loaded(file)
    assert weight == RAW[0].weight.tolist()
    assert f"{raw_key!r}, {average_key!r}. Name the one that you use as `weights_key`" in ambiguity
    assert loaded(file, raw_key) == (RAW[0].weight.tolist(), None)
    assert loaded(file, average_key) == (AVERAGE[0].weight.tolist(), None)
    with pytest.raises(AuditError, match="Correct `weights_key`"):
        checkpoint_in(file, "other")


@pytest.mark.long
def test_init_drafts_a_checkpoint_with_two_sets_and_says_what_to_choose(tmp_path, capfd):
    write_pictures(tmp_path / "data", [f"{kind}/{n}.png" for kind in "ab" for n in range(20)])
    state = torchvision.models.resnet18(num_classes=2).state_dict()
    torch.save({"student": state, "teacher": state}, file := tmp_path / "w.pt")
    assert main(["init", str(tmp_path / "data"), str(file), "--out", str(tmp_path / "s.yaml")]) == 1
    assert load_study(tmp_path / "s.yaml").models[0].arch == "torchvision/resnet18"
    assert "'student', 'teacher'. Name the one" in " ".join("".join(capfd.readouterr()).split())


def test_a_key_that_holds_both_sets_settles_nothing_and_a_bare_prefix_does(tmp_path):
    torch.save({"state_dict": both("model.", "ema.")}, file := tmp_path / "w.ckpt")
    assert "'state_dict.model', 'state_dict.ema'" in loaded(file, "state_dict")[1]
    assert loaded(file, "ema") == (AVERAGE[0].weight.tolist(), None)


@pytest.mark.parametrize(
    "content",
    [
        {"model": RAW.state_dict(), "ema": {"shadow_params": list(AVERAGE.parameters())}},
        {"model": RAW.state_dict(), "ema": AVERAGE},
        {"model": RAW.state_dict() | {"ema.0weight": AVERAGE[0].weight}},
    ],
)
def test_an_average_that_is_no_state_dict_is_asked_about_too(tmp_path, content):
    torch.save(content, file := tmp_path / "w.pt")
    assert "ema" in loaded(file)[1].removeprefix(str(file))
    assert loaded(file, "model") == (RAW[0].weight.tolist(), None)
    with pytest.raises(AuditError, match=r"holds no state dict|does not fit"):
        loaded(file, "ema")


def test_counters_metrics_and_an_optimiser_are_no_other_weights(tmp_path):
    state = torch.optim.swa_utils.AveragedModel(RAW).state_dict()
    beside = {
        "optimizer": {"state": {0: {"exp_avg": torch.ones(2, 2)}}},
        "metrics": {"auc": torch.tensor(0.9)},
        "hyper_parameters": {"criterion": nn.BCELoss(), "lr": 0.1},
    }
    torch.save(
        {"net": state | {"module.0.total_ops": torch.zeros(1)}, **beside}, file := tmp_path / "w"
    )
    assert loaded(file) == (RAW[0].weight.tolist(), None)


def test_a_network_that_checks_the_version_of_its_weights_gets_it(tmp_path):
    original, network = torchvision.models.mnasnet0_5(), torchvision.models.mnasnet0_5()
    torch.save(original.state_dict(), file := tmp_path / "w.pt")
    checkpoint_in(file).load_into(network)
    assert torch.equal(network.classifier[1].weight, original.classifier[1].weight)


class Trap:
    def __reduce__(self):
        return shutil.copy, ("w.pt", "sprung")


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_objects_beside_the_weights_are_passed_over_and_never_run(
    tmp_path, monkeypatch, zipped, protocol
):
    monkeypatch.chdir(tmp_path)
    state = RAW.state_dict(prefix="model.") | {"criterion.pos_weight": torch.ones(1)}
    config = Settings(classes=np.array(["b", "a"]), stage=Settings.Stage.FIT)
    config["parent"] = config.parent = config
    beside = {"args": argparse.Namespace(lr=0.1), "auc": np.float64(0.9), "log": History([1, 2])}
    beside |= {"trap": Trap(), "out": Path("runs"), "losses": np.ones(3), "config": config}
    options = {"_use_new_zipfile_serialization": zipped, "pickle_protocol": protocol}
    torch.save(Settings(state_dict=Settings(state), **beside), file := Path("w.pt"), **options)
    assert loaded(file) == (RAW[0].weight.tolist(), None)
    assert checkpoint_in(file).names == ["b", "a"]
    assert not Path("sprung").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_each_tensor_is_read_as_it_was_saved(tmp_path, zipped):
    values = 9 * torch.rand(2, 3, 4, 5)
    kinds = (torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.bool)
    tensors = {str(dtype): values.to(dtype) for dtype in kinds} | {
        "whole": values,
        "view": values[1, ::2].mT,
        "channels_last": values.contiguous(memory_format=torch.channels_last),
        "number": values.sum(),
        "empty": torch.empty(0, 3),
        "parameter": nn.Parameter(values + 1),
        "subclass": (values + 2).as_subclass(Marked),
        "newer_type": values.to(torch.uint16),
    }
    torch.save(tensors, file := tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    expected = {name: tensor.as_subclass(torch.Tensor) for name, tensor in tensors.items()}
    torch.testing.assert_close(read_checkpoint(file), expected, rtol=0, atol=0)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(AuditError, match="is damaged"):
        read_checkpoint(file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.h5", b"\x89HDF\r\n", "Keras .* Convert it to ONNX"),
        ("m.pth", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.pkl", pickle.dumps({"a": 1}), "not written by torch.save"),
    ],
)
def test_a_file_that_is_no_checkpoint_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AuditError, match=message):
        checkpoint_in(tmp_path / name)


def test_the_names_of_an_old_densenet_are_brought_up_to_date(tmp_path):
    torch.save({"features.denseblock1.denselayer2.norm.1.weight": torch.ones(1)}, tmp_path / "w.pt")
    state = checkpoint_in(tmp_path / "w.pt").state
    assert list(state) == ["features.denseblock1.denselayer2.norm1.weight"]


@pytest.mark.parametrize(
    "beside",
    [
        {"classes": np.array(["b", "a"])},
        {"classes": list(np.array(["b", "a"]))},
        {"class_to_idx": {"a": np.int64(1), "b": np.int64(0)}},
        {"args": argparse.Namespace(classes=["b", "a"]), "labels": "train.csv"},
        {"meta": {"CLASSES": ("b", "a")}, "log": defaultdict(list, loss=[1])},
        {"label2id": {"a": "1", "b": "0"}},
    ],
)
def test_names_are_found_as_training_scripts_save_them(tmp_path, beside):
    torch.save({"model": {"w": torch.ones(1)}, **beside}, tmp_path / "w.pt")
    assert checkpoint_in(tmp_path / "w.pt").names == ["b", "a"]
