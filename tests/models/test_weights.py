import argparse
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from shortcut_audit.api import AuditError
from shortcut_audit.models.external.weights import checkpoint_in, load_strictly


def test_of_raw_and_averaged_weights_the_choice_is_told_and_can_be_made(tmp_path, caplog):
    states = {"state_dict": {"w": torch.zeros(1)}, "state_dict_ema": {"w": torch.ones(1)}}
    torch.save(states, file := tmp_path / "w.pt")
    assert checkpoint_in(file, "state_dict_ema").state["w"] == 1
    assert not caplog.text
    assert checkpoint_in(file).state["w"] == 0
    assert "and not 'state_dict_ema'" in caplog.text
    with pytest.raises(AuditError, match="Correct `weights_key`"):
        checkpoint_in(file, "ema")


def test_counters_beside_the_weights_are_left_out(tmp_path):
    network = nn.Sequential(nn.Linear(2, 2))
    state = torch.optim.swa_utils.AveragedModel(network).state_dict()
    torch.save(state | {"module.0.total_ops": torch.zeros(1)}, file := tmp_path / "w.pt")
    loaded = load_strictly(nn.Sequential(nn.Linear(2, 2)), checkpoint_in(file).state, file)
    assert torch.equal(loaded[0].weight, network[0].weight)


class Trap:
    def __reduce__(self):
        return shutil.copy, ("w.pt", "sprung")


@pytest.mark.parametrize("zipped", [True, False])
def test_objects_beside_the_weights_are_passed_over_and_never_run(tmp_path, monkeypatch, zipped):
    monkeypatch.chdir(tmp_path)
    network = nn.Sequential(nn.Linear(2, 2))
    state = network.state_dict(prefix="model.") | {"criterion.pos_weight": torch.ones(1)}
    beside = {"args": argparse.Namespace(lr=0.1), "auc": np.float64(0.9), "classes": ["b", "a"]}
    beside |= {"trap": Trap(), "out": Path("runs"), "losses": np.ones(3)} if zipped else {}
    torch.save({"state_dict": state, **beside}, "w.pt", _use_new_zipfile_serialization=zipped)
    found, names = checkpoint_in(file := Path("w.pt"))
    loaded = load_strictly(nn.Sequential(nn.Linear(2, 2)), found, file)
    assert torch.equal(loaded[0].weight, network[0].weight)
    assert names == ["b", "a"]
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.h5", b"\x89HDF\r\n", "Keras .* Convert it to ONNX"),
        ("m.pth", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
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


def test_a_copy_inside_the_state_dict_is_audited_only_when_it_is_named(tmp_path):
    student, teacher = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(nn.Linear(2, 2))
    torch.save(student.state_dict() | teacher.state_dict(prefix="teacher."), file := tmp_path / "w")
    for key, expected in {None: student, "teacher": teacher}.items():
        loaded = load_strictly(nn.Sequential(nn.Linear(2, 2)), checkpoint_in(file, key).state, file)
        assert torch.equal(loaded[0].weight, expected[0].weight)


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
