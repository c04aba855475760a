"""Loads a checkpoint strictly, however its training script wrapped it."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.models.pretrained import read_checkpoint

USUAL_KEYS = ("state_dict", "model_state_dict", "model")
# Those of an AveragedModel, and of a count of operations.
COUNTERS = ("n_averaged", "total_ops", "total_params")
log = logging.getLogger(__name__)


def state_in(path: Path, key: str | None = None) -> dict[str, Tensor]:
    """From under any keys, and without what `torch.compile` and other tools add."""
    content = read_checkpoint(path)
    if key and key not in _parts(content):
        raise AuditError(f"{path} has the keys {listing(_parts(content))}. Correct `weights_key`.")
    content = content[key] if key else content
    while not _is_state(content):
        found = [name for name, own in _parts(content).items() if _holds_state(own)]
        chosen = [name for name in USUAL_KEYS if name in found] or found
        if not chosen or (len(chosen) > 1 and chosen[0] not in USUAL_KEYS):
            raise AuditError(
                f"{path} holds {len(found)} state dicts under its keys {listing(_parts(content))}. "
                "Name one as `weights_key`, or save it alone: torch.save(model.state_dict(), FILE)."
            )
        if others := [name for name in found if name != chosen[0]]:
            told = "%s: %r is audited, and not %s. `weights_key` names another."
            log.warning(told, path.name, chosen[0], listing(others))
        content = content[chosen[0]]
    return {
        name.replace("_orig_mod.", ""): tensor
        for name, tensor in content.items()
        if name.rpartition(".")[2] not in COUNTERS
    }


def unwrapped(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Without a prefix such as `module.`, if more names then fit the network."""
    wanted, first = set(network.state_dict()), next(iter(state)).split(".")
    prefixes = ["".join(f"{part}." for part in first[:depth]) for depth in range(len(first))]
    best = max(prefixes, key=lambda own: sum(key.removeprefix(own) in wanted for key in state))
    return {key.removeprefix(best): tensor for key, tensor in state.items()}


def load_strictly(network: nn.Module, state: dict[str, Tensor], path: Path) -> nn.Module:
    own, state = network.state_dict(), unwrapped(state, network)
    faults = {
        "lacks": [key for key in own if key not in state and "num_batches_tracked" not in key],
        "has in addition": [key for key in state if key not in own],
        "has other shapes for": [
            f"{key} {list(state[key].shape)}, not {list(tensor.shape)}"
            for key, tensor in own.items()
            if key in state and state[key].shape != tensor.shape
        ],
    }
    if told := [f"{fault} {listing(keys, 5)}" for fault, keys in faults.items() if keys]:
        raise AuditError(
            f"{path} does not fit the network: it {'; it '.join(told)}. Check `arch` and "
            "`input.channels`, or build the network with a `factory`."
        )
    network.load_state_dict(state, strict=False)
    return network


def _parts(content: Any) -> dict[str, Any]:
    return content if isinstance(content, dict) else {}


def _is_state(content: Any) -> bool:
    parts = _parts(content)
    return bool(parts) and all(isinstance(k, str) and torch.is_tensor(t) for k, t in parts.items())


def _holds_state(content: Any) -> bool:
    """An optimiser's state has tensors too, under numbers."""
    named = (own for key, own in _parts(content).items() if isinstance(key, str))
    return _is_state(content) or any(map(_holds_state, named))
