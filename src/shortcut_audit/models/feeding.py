"""Reads the next batch while the device works on this one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from shortcut_audit.data.conditions import Condition, Rows


class Feed:
    """The batches that `order` names, each with its positions in the condition."""

    def __init__(
        self,
        condition: Condition,
        order: Iterator[Rows],
        device: torch.device,
        augment: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._condition, self._order, self._device = condition, order, device
        self._augment, self._reader = augment, ThreadPoolExecutor(1)
        self._ask_for(next(order, None))

    def __iter__(self) -> "Feed":
        return self

    def __next__(self) -> tuple[Tensor, Rows]:
        if (positions := self._coming) is None:
            raise StopIteration
        batch = self._condition.shown(self._pixels.result(), positions, self._device, self._augment)
        self._ask_for(next(self._order, None))
        return batch, positions

    def state_dict(self) -> dict[str, Any]:
        return {"coming": torch.tensor(self._coming)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ask_for(state["coming"].numpy())

    def _ask_for(self, positions: Rows | None) -> None:
        self._coming = positions
        if positions is not None:
            self._pixels = self._reader.submit(self._condition.read, positions, self._device)
