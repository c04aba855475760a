"""Keeps a caller's model as it is while it is audited."""

import gc
import hashlib
import inspect
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit._recursive import wrap_cpp_module
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parameter import is_lazy

from shortcut_audit.models.devices import CPU, exact_arithmetic

# The nearest references are followed first. A predictor may also hold a whole dataset.
MOST_REFERENCES = 20_000


class Snapshot:
    """The modes, weights and buffers of a model's modules, from before any of them was run.

    A function hides its modules, so they are also noted as they are first called.
    """

    def __init__(self, model: Callable[..., Any]) -> None:
        self._modes: dict[nn.Module, bool] = {}
        # Each tensor with its module, its name there and a copy of its values.
        self._tensors: list[tuple[nn.Module, str, Tensor, Tensor]] = []
        self._thread = threading.get_ident()
        for module in _modules_held_by(model):
            self._note(module)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with register_module_forward_pre_hook(lambda module, _: self._note(module)):
            yield

    @property
    def has_changed(self) -> bool:
        """Whether a buffer has learned from the images. A counter or a cache has not."""
        return any(
            (now := getattr(module, name)) is not None
            and now.shape == values.shape
            and not _equal(now, values)
            for module, name, tensor, values in self._tensors
            if tensor.is_floating_point() and not isinstance(tensor, nn.Parameter)
        )

    @property
    def sha256(self) -> list[str]:
        """The hash of all weights and buffers, if the model shows any."""
        digest = hashlib.sha256()
        for *_, values in self._tensors:
            digest.update(values.reshape(-1).view(torch.uint8).numpy().data)
        return [digest.hexdigest()] if self._tensors else []

    @torch.no_grad()
    def restore(self) -> None:
        for module, mode in self._modes.items():
            _switch(module, mode)
        for module, name, tensor, values in self._tensors:
            if getattr(module, name) is not tensor:
                setattr(module, name, tensor)
            if not _equal(tensor, values):
                with torch.inference_mode(tensor.is_inference()):
                    if tensor.shape != values.shape:
                        tensor.resize_(values.shape)
                    tensor.data.copy_(values)

    def _note(self, called: nn.Module) -> None:
        if threading.get_ident() != self._thread or called in self._modes:
            return
        added = [module for module in called.modules() if module not in self._modes]
        for module in added:
            self._modes[module] = getattr(module, "training", False)
            named = chain(
                module.named_parameters(recurse=False), module.named_buffers(recurse=False)
            )
            self._tensors += [
                (module, name, tensor, tensor.detach().to(CPU, copy=True).contiguous())
                for name, tensor in named
                if not (
                    is_lazy(tensor) or tensor.is_quantized or tensor.is_meta or tensor.is_sparse
                )
            ]
        for module in added:
            _switch(module, False)


@contextmanager
def protected(model: Callable[..., Any]) -> Iterator[Snapshot]:
    """Puts the model in evaluation mode, and leaves it as it was however the block ends."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            # A compiled model would be compiled again for each batch size, and fails on hooks.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Using `torch.compile")
        stack.enter_context(torch.random.fork_rng([]))
        stack.enter_context(exact_arithmetic())
        snapshot = Snapshot(model)
        stack.callback(snapshot.restore)
        yield snapshot


def _modules_held_by(model: Callable[..., Any]) -> Iterator[nn.Module]:
    """A hook misses a module whose `forward` is called directly, so references are followed."""
    queue, seen = deque[Any]([model]), set[int]()
    while queue and len(seen) < MOST_REFERENCES:
        if id(held := queue.popleft()) in seen:
            continue
        seen.add(id(held))
        if isinstance(held, nn.Module):
            yield held
        elif isinstance(held, torch.ScriptMethod):
            yield wrap_cpp_module(held.owner)
        elif inspect.isfunction(held):
            with suppress(ValueError):  # A variable of its closure may have no value yet.
                scopes = inspect.getclosurevars(held)
                queue += [*scopes.nonlocals.values(), *scopes.globals.values(), held.__defaults__]
        elif not (inspect.ismodule(held) or inspect.isclass(held)):
            queue += filter(gc.is_tracked, gc.get_referents(held))


def _switch(module: nn.Module, training: bool) -> None:
    """A module's own `train` may switch more than its flag. That of an exported one refuses."""
    has_own = not type(module).train.__module__.startswith("torch.")
    if has_own and module.training != training:
        module.train(training)
    module.training = training


def _equal(tensor: Tensor, values: Tensor) -> bool:
    """A buffer may hold NaN."""
    return tensor.shape == values.shape and torch.equal(
        tensor.cpu().nan_to_num(), values.nan_to_num()
    )
