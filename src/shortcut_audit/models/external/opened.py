"""A model of any form, with what its files say about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True)
class Opened:
    network: nn.Module
    # The keys of the output spec that the files supply, so that the study need not declare them.
    output_defaults: dict[str, Any] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    # The batch size that the model was exported for, if it takes no other.
    batch: int | None = None
    # A message on what the files leave open, which only the study or known scores can settle.
    ambiguity: str | None = None
    # Opens the network on a device, if it holds constants or names devices that `to` cannot move.
    reopen: Callable[[torch.device], nn.Module] | None = None
