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

USUAL_KEYS = ("state_dict", "model_state_dict", "model")
# Those of an AveragedModel, and of a count of operations.
COUNTERS = ("n_averaged", "total_ops", "total_params")
LOSS = re.compile(r"(?i)^(\w+\.)?\w*(loss|criterion)\w*\.")
AVERAGED = re.compile(r"(?i)(\w+_)?(ema|swa|teacher)(_\w+)?(?=\.)")
# Before 2018, torchvision's names had a dot in `norm.1`.
OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")
log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    state: dict[str, Tensor]
    # Of the outputs, if the training script saved them.
    names: list[str]


def checkpoint_in(path: Path, key: str | None = None) -> Checkpoint:
    """From under any keys, and without what `torch.compile` and other tools add."""
    content = whole = read_checkpoint(path)
    content = _parts(content).get(key, content) if key else content
    prefix = f"{key}." if key and content is whole else ""
    while not _is_state(content):
        if any(isinstance(_parts(content).get(name), Inert) for name in USUAL_KEYS):
            raise AuditError(
                f"{path} holds a whole model, and such objects are never unpickled. Export it with "
                "torch.save(model.state_dict(), FILE)."
            )
        found = [
            name
            for name, own in _parts(content).items()
            if _holds_state(own) and name != "callbacks"
        ]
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
    state = {
        OLD_DENSENET.sub(r"\1\2", name.replace("_orig_mod.", "")): tensor
        for name, tensor in content.items()
        if name.rpartition(".")[2] not in COUNTERS and name.startswith(prefix)
    }
    if not state:
        raise AuditError(f"{path} has the keys {listing(_parts(whole))}. Correct `weights_key`.")
    return Checkpoint(state, names_in(*(own.get for own in _holders(whole))))


def unwrapped(state: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Without a prefix such as `module.`, if more names then fit, and without a loss's weights."""
    wanted = set(network.state_dict())
    firsts = {key.partition(".")[0]: key.split(".") for key in reversed(state)}.values()
    prefixes = [
        "".join(f"{p}." for p in key[:depth]) for key in firsts for depth in range(len(key))
    ]
    best = max(
        sorted(set(prefixes), key=lambda own: (len(own), own)),
        key=lambda own: sum(own + key in state for key in wanted),
    )
    inside = {key.removeprefix(best): own for key, own in state.items() if key.startswith(best)}
    bare = {key: own for key, own in state.items() if not key.startswith(best)} | inside
    if copies := {found[0] for key in bare.keys() - wanted if (found := AVERAGED.match(key))}:
        log.warning(
            "The weights under %s are not audited. `weights_key` names them.", listing(copies)
        )
    return {
        key: own
        for key, own in bare.items()
        if key in wanted or not (LOSS.match(key) or AVERAGED.match(key))
    }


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


def _holders(content: Any, depth: int = 3) -> Iterator[dict[str, Any]]:
    if depth and isinstance(content := plain(content), dict) and not _is_state(content):
        yield content
        for inner in content.values():
            yield from _holders(inner, depth - 1)


def _parts(content: Any) -> dict[str, Any]:
    return content if isinstance(content, dict) else {}


def _is_state(content: Any) -> bool:
    parts = _parts(content)
    return bool(parts) and all(isinstance(k, str) and torch.is_tensor(t) for k, t in parts.items())


def _holds_state(content: Any) -> bool:
    """An optimiser's state has tensors too, under numbers."""
    named = (own for key, own in _parts(content).items() if isinstance(key, str))
    return _is_state(content) or any(map(_holds_state, named))
