"""Loads a checkpoint strictly, however its training script wrapped it."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.models.checkpoints import Inert, plain, read_checkpoint
from shortcut_audit.models.external.names import names_in

STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
# An AveragedModel, or a tool that counts operations, adds these keys.
COUNTER_KEYS = ("n_averaged", "total_ops", "total_params")
LOSS_PREFIX = re.compile(r"(?i)^(\w+\.)?\w*(loss|criterion)\w*\.")
AVERAGED_PREFIX = re.compile(r"(?i)(\w+_)?(ema|swa|teacher)(_\w+)?(?=\.)")
# Before 2018, torchvision's names had a dot in `norm.1`.
OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")
log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    state: dict[str, Tensor]
    # The names of the outputs, if the training script saved them.
    names: list[str]


def checkpoint_in(path: Path, key: str | None = None) -> Checkpoint:
    """Finds the state dict under any keys, and strips what `torch.compile` and other tools add."""
    content = root = read_checkpoint(path)
    content = _as_dict(content).get(key, content) if key else content
    prefix = f"{key}." if key and content is root else ""
    while not _is_state(content):
        if any(isinstance(_as_dict(content).get(name), Inert) for name in STATE_DICT_KEYS):
            raise AuditError(
                f"{path} holds a whole model, and such objects are never unpickled. Export it with "
                "torch.save(model.state_dict(), FILE)."
            )
        candidates = [
            name
            for name, value in _as_dict(content).items()
            if _holds_state(value) and name != "callbacks"
        ]
        chosen = [name for name in STATE_DICT_KEYS if name in candidates] or candidates
        if not chosen or (len(chosen) > 1 and chosen[0] not in STATE_DICT_KEYS):
            raise AuditError(
                f"{path} holds {len(candidates)} state dicts under its keys "
                f"{listing(_as_dict(content))}. "
                "Name one as `weights_key`, or save it alone: torch.save(model.state_dict(), FILE)."
            )
        if others := [name for name in candidates if name != chosen[0]]:
            message = "%s: %r is audited, and not %s. `weights_key` names another."
            log.warning(message, path.name, chosen[0], listing(others))
        content = content[chosen[0]]
    state = {
        OLD_DENSENET.sub(r"\1\2", name.replace("_orig_mod.", "")): tensor
        for name, tensor in content.items()
        if name.rpartition(".")[2] not in COUNTER_KEYS and name.startswith(prefix)
    }
    if not state:
        raise AuditError(f"{path} has the keys {listing(_as_dict(root))}. Correct `weights_key`.")
    return Checkpoint(state, names_in(*(holder.get for holder in _nested_dicts(root))))


def unwrapped(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Drops a loss's weights, and strips a prefix such as `module.` if more names then fit."""
    expected_keys = set(network.state_dict())
    firsts = {key.partition(".")[0]: key.split(".") for key in reversed(state)}.values()
    prefixes = [
        "".join(f"{p}." for p in key[:depth]) for key in firsts for depth in range(len(key))
    ]
    wrapper = max(
        sorted(set(prefixes), key=lambda prefix: (len(prefix), prefix)),
        key=lambda prefix: sum(prefix + key in state for key in expected_keys),
    )
    inside = {
        key.removeprefix(wrapper): tensor
        for key, tensor in state.items()
        if key.startswith(wrapper)
    }
    bare = {key: tensor for key, tensor in state.items() if not key.startswith(wrapper)} | inside
    if copies := {
        match[0] for key in bare.keys() - expected_keys if (match := AVERAGED_PREFIX.match(key))
    }:
        log.warning(
            "The weights under %s are not audited. `weights_key` names them.", listing(copies)
        )
    return {
        key: tensor
        for key, tensor in bare.items()
        if key in expected_keys or not (LOSS_PREFIX.match(key) or AVERAGED_PREFIX.match(key))
    }


def load_strictly(network: nn.Module, state: dict[str, Tensor], path: Path) -> nn.Module:
    expected, state = network.state_dict(), unwrapped(state, network)
    faults = {
        "lacks": [key for key in expected if key not in state and "num_batches_tracked" not in key],
        "has in addition": [key for key in state if key not in expected],
        "has other shapes for": [
            f"{key} {list(state[key].shape)}, not {list(tensor.shape)}"
            for key, tensor in expected.items()
            if key in state and state[key].shape != tensor.shape
        ],
    }
    if messages := [f"{fault} {listing(keys, 5)}" for fault, keys in faults.items() if keys]:
        raise AuditError(
            f"{path} does not fit the network: it {'; it '.join(messages)}. Check `arch` and "
            "`input.channels`, or build the network with a `factory`."
        )
    network.load_state_dict(state, strict=False)
    return network


def _nested_dicts(content: Any, depth: int = 3) -> Iterator[dict[str, Any]]:
    if depth and isinstance(content := plain(content), dict) and not _is_state(content):
        yield content
        for inner in content.values():
            yield from _nested_dicts(inner, depth - 1)


def _as_dict(content: Any) -> dict[str, Any]:
    return content if isinstance(content, dict) else {}


def _is_state(content: Any) -> bool:
    parts = _as_dict(content)
    return bool(parts) and all(isinstance(k, str) and torch.is_tensor(t) for k, t in parts.items())


def _holds_state(content: Any) -> bool:
    """Ignores numeric keys, under which an optimiser's state has tensors too."""
    named = (value for key, value in _as_dict(content).items() if isinstance(key, str))
    return _is_state(content) or any(map(_holds_state, named))
