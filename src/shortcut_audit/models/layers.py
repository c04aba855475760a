"""Shows what a network's layers receive, whatever form the network has."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

# The operators that layers are made of. Each number is the input's position among the arguments.
INPUT_POSITIONS = {"addmm": 1, "mm": 0, "convolution": 0, "_convolution": 0}
# torch splits these into the operators above before they are seen, except in inference mode and
# where a device has a kernel for the whole, as MPS has for `linear`.
COMPOSITES = re.compile(r"linear|matmul|tensordot|conv(_transpose)?\dd|_convolution_mode")
# More layers would add features that mostly repeat those of their neighbours.
SAMPLED_LAYERS = 6


class LayerInputs(TorchDispatchMode):
    """Watches operators, since a scripted or exported program has no modules to hook."""

    def __init__(self, listener: Callable[[Tensor], object]) -> None:
        super().__init__()
        self.listener = listener

    @staticmethod
    def active() -> "LayerInputs | None":
        """A network that runs outside torch has to tell the listener itself."""
        mode = _get_current_dispatch_mode()
        return mode if isinstance(mode, LayerInputs) else None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := func.overloadpacket.__name__) in INPUT_POSITIONS:
            self.listener(args[INPUT_POSITIONS[name]])
        elif COMPOSITES.fullmatch(name):
            with self:
                result = func.decompose(*args, **kwargs or {})
            if result is not NotImplemented:
                return result
        return func(*args, **kwargs or {})


def sampled_layers(count: int) -> list[int]:
    """A few positions from the first to the last.

    Early layers show texture and small objects, so they are sampled more densely.
    """
    positions = np.linspace(0, 1, SAMPLED_LAYERS) ** 1.5 * (count - 1)
    return sorted({round(position) for position in positions if count})
