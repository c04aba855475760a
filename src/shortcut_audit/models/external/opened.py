"""A model of any form, with what its files say about it."""

from dataclasses import dataclass, field
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Opened:
    network: nn.Module
    # The keys of its answers that the study need not declare.
    answers: dict[str, Any] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    # The one batch size that it was exported for.
    batch: int | None = None
    # What its files leave open, which only the study or known scores can settle.
    question: str | None = None
