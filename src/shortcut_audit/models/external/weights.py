"""Finds the weights and the outputs' names in a checkpoint, however a script has wrapped them."""

import ast
import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.models.checkpoints import NEVER_UNPICKLED, Stub, read_checkpoint

State = dict[str, Tensor]
# Of several state dicts, the first of these is tried against the `known` scores.
STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
NAME_KEYS = (
    *("class_to_idx", "label2id", "idx_to_class", "id2label"),
    *("class_names", "classes", "label_names", "labels", "names", "pathologies"),
)
# An AveragedModel, or a tool that counts operations, adds these keys.
COUNTER_KEYS = ("n_averaged", "total_ops", "total_params")
LOSS_PREFIX = re.compile(r"(?i)^(\w+\.)?\w*(loss|criterion)\w*\.")
AVERAGED = re.compile(r"(?i)(?<![a-z])(ema|swa|teacher|averaged)(?![a-z])")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: State
    # The names of the outputs, if the training script saved them.
    names: list[str]
    # The `weights_key` of `state`, and those of the other weights that the study may mean.
    key: str = ""
    other_keys: list[str] = field(default_factory=list)
    is_chosen: bool = False

    def load_into(self, network: nn.Module) -> str | None:
        """Loads the weights strictly. Returns a request for `weights_key` if there are others."""
        expected, state = network.state_dict(), unwrapped(self.state, network)
        ambiguity = self._ambiguity(*_copies(self.state, network))
        faults = {
            "lacks": [key for key in expected if key not in state and "num_batches" not in key],
            "has in addition": [key for key in state if key not in expected],
            "has other shapes for": [
                f"{key} {list(state[key].shape)}, not {list(tensor.shape)}"
                for key, tensor in expected.items()
                if key in state and state[key].shape != tensor.shape
            ],
        }
        if messages := [f"{fault} {listing(keys, 5)}" for fault, keys in faults.items() if keys]:
            advice = "Check `arch` and `input.channels`, or build the network with a `factory`."
            raise AuditError(
                f"{self.path} does not fit the network: it {'; it '.join(messages)}. "
                f"{ambiguity or advice}"
            )
        expected.update(state)  # It carries the layers' versions, which MNASNet asks for.
        network.load_state_dict(expected)
        return ambiguity

    def _ambiguity(self, wrapper: str, *copies: str) -> str | None:
        prefixes = [wrapper, *copies] if copies and (wrapper or not self.is_chosen) else [""]
        keys = [f"{self.key}.{prefix}".strip(".") or "." for prefix in prefixes] + self.other_keys
        if len(keys) == 1:
            return None
        return (
            f"{self.path} holds several sets of weights: {listing(keys, 8)}. Name the one that you "
            "use as `weights_key`."
        )


def checkpoint_in(path: Path, key: str | None = None) -> Checkpoint:
    """Finds the state dict that `key` names, or else the likeliest one."""
    content = read_checkpoint(path)
    found = dict(_state_dicts(content))
    # A script may also save its metrics or its random state as dicts of tensors.
    weights = {name: state for name, state in found.items() if _is_weights(name, state)} or found
    named = _named(found, key.strip(".")) if key else weights
    if found and not named:
        places = listing(name or "." for name in weights)
        raise AuditError(
            f"{path} has no {key!r}, and has weights under {places}. Correct `weights_key`."
        )
    first, *others = sorted(named, key=_rank) or [""]
    if not named.get(first):
        place = f" under {first!r}" if first else ""
        raise AuditError(f"{path} holds no state dict{place}. {NEVER_UNPICKLED}")
    names = names_in(*_nested_dicts(content))
    return Checkpoint(path, named[first], names, first, others, is_chosen=bool(key))


def unwrapped(state: State, network: nn.Module) -> State:
    """Strips a prefix such as `module.`, and drops the weights of a loss and of other copies."""
    expected, (wrapper, *copies) = network.state_dict(), _copies(state, network)
    own = {key: tensor for key, tensor in state.items() if not key.startswith(tuple(copies))}
    outside = {key: tensor for key, tensor in own.items() if not key.startswith(wrapper)}
    bare = outside | _under(wrapper, own)
    return {key: bare[key] for key in bare if key in expected or not LOSS_PREFIX.match(key)}


def names_in(*holders: Any) -> list[str]:
    """Returns the first names found. A holder is a dict, or an object with attributes."""
    stored = (
        holder.get(key) if isinstance(holder, dict) else getattr(holder, key, None)
        for spelling in NAME_KEYS
        for key in (spelling, spelling.upper())
        for holder in holders
    )
    return next(filter(None, map(_as_names, stored)), [])


def _as_names(stored: Any) -> list[str]:
    if isinstance(stored, str):  # ONNX holds only text.
        with contextlib.suppress(ValueError, SyntaxError):
            stored = ast.literal_eval(stored)
    if isinstance(stored, str) and "," in stored:
        stored = [name.strip() for name in stored.split(",")]
    if isinstance(stored, dict):
        if all(isinstance(key, str) and str(value).isdecimal() for key, value in stored.items()):
            stored = {index: name for name, index in stored.items()}
        name_at = {str(index): name for index, name in stored.items()}
        stored = [name_at.get(str(index)) for index in range(len(name_at))]
    names = list(stored) if isinstance(stored, list | tuple | np.ndarray) else []
    return list(map(str, names)) if all(isinstance(name, str) for name in names) else []


def _copies(state: State, network: nn.Module) -> list[str]:
    """Returns the prefixes under which the network's weights lie, with the likeliest first."""
    expected = network.state_dict()
    splits = ((key, dot.end()) for key in state for dot in re.finditer(r"^|\.", key))
    fits = Counter(key[:start] for key, start in splits if key[start:] in expected)
    most = max(fits.values(), default=0)
    copies = sorted((prefix for prefix in fits if fits[prefix] == most), key=_rank) or [""]
    # An average may be kept of some weights only, or under other names.
    for key in state:
        name = key.removeprefix(copies[0])
        first, _, rest = name.partition(".")
        if rest and name not in expected and AVERAGED.search(first):
            prefix = key.removesuffix(rest)
            if not any(copy.startswith(prefix) for copy in copies):
                copies.append(prefix)
    return copies


def _state_dicts(content: Any, path: str = "") -> Iterator[tuple[str, State]]:
    """Yields each state dict with its dotted path. Weights in another form give an empty one."""
    name, is_average = path.rstrip("."), AVERAGED.search(path)
    is_module = isinstance(content, Stub)
    is_tensor_list = isinstance(content, list) and any(map(torch.is_tensor, content))
    if _is_state(content):
        keys = (key for key in content if key.rpartition(".")[2] not in COUNTER_KEYS)
        yield name, {_usual_key(key): content[key] for key in keys}
    elif (is_module and name in STATE_DICT_KEYS) or (is_average and (is_module or is_tensor_list)):
        yield name, {}
    elif isinstance(content, dict | list):
        for key, inner in content.items() if isinstance(content, dict) else enumerate(content):
            # Under numeric keys, an optimiser's state has tensors too.
            if isinstance(key, str) or isinstance(content, list) or is_average:
                yield from _state_dicts(inner, f"{path}{key}.")


def _usual_key(key: str) -> str:
    """Strips what `torch.compile` adds, and the dot that DenseNets had in `norm.1` before 2018."""
    return re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])", r"\1\2", key.replace("_orig_mod.", ""))


def _named(found: dict[str, State], key: str) -> dict[str, State]:
    """Returns the state dicts at the path `key`, or else their parts under that prefix."""
    if below := {name: found[name] for name in found if f"{name}.".startswith(f"{key}.")}:
        return below
    prefixes = {name: key.removeprefix(f"{name}.") for name in found}
    parts = {f"{n}.{p}".lstrip("."): _under(f"{p}.", found[n]) for n, p in prefixes.items()}
    return {name: part for name, part in parts.items() if part}


def _under(prefix: str, state: State) -> State:
    return {key[len(prefix) :]: tensor for key, tensor in state.items() if key.startswith(prefix)}


def _rank(name: str) -> tuple[Any, ...]:
    is_unusual = [name.partition(".")[0] != key for key in STATE_DICT_KEYS]
    return bool(AVERAGED.search(name)), bool(name), is_unusual, len(name), name


def _is_weights(name: str, state: State) -> bool:
    is_called_so = name in STATE_DICT_KEYS or AVERAGED.search(name)
    return bool(is_called_so) or any(tensor.ndim > 1 for tensor in state.values())


def _is_state(content: Any) -> bool:
    entries = content.items() if isinstance(content, dict) else []
    return bool(entries) and all(isinstance(k, str) and torch.is_tensor(t) for k, t in entries)


def _nested_dicts(content: Any, depth: int = 3) -> Iterator[dict[str, Any]]:
    if depth and isinstance(content, dict) and not _is_state(content):
        yield content
        for inner in content.values():
            yield from _nested_dicts(inner, depth - 1)
