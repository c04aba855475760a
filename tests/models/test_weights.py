import pytest
import torch
from torch import nn

from shortcut_audit.api import AuditError
from shortcut_audit.models.finished.weights import load_strictly, state_in


def test_of_raw_and_averaged_weights_the_choice_is_told_and_can_be_made(tmp_path, caplog):
    states = {"state_dict": {"w": torch.zeros(1)}, "state_dict_ema": {"w": torch.ones(1)}}
    torch.save(states, file := tmp_path / "w.pt")
    assert state_in(file, "state_dict_ema")["w"] == 1
    assert not caplog.text
    assert state_in(file)["w"] == 0
    assert "and not 'state_dict_ema'" in caplog.text
    with pytest.raises(AuditError, match="Correct `weights_key`"):
        state_in(file, "ema")


def test_counters_beside_the_weights_are_left_out(tmp_path):
    network = nn.Sequential(nn.Linear(2, 2))
    state = torch.optim.swa_utils.AveragedModel(network).state_dict()
    torch.save(state | {"module.0.total_ops": torch.zeros(1)}, file := tmp_path / "w.pt")
    loaded = load_strictly(nn.Sequential(nn.Linear(2, 2)), state_in(file), file)
    assert torch.equal(loaded[0].weight, network[0].weight)
