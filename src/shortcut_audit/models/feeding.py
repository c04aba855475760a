"""Reads the next batch while the device works on the current one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from shortcut_audit.data.conditions import Condition, Rows


class Feed:
    """Yields the batches that `order` names, each with its positions in the condition."""

    def __init__(
        self,
        condition: Condition,
        order: Iterator[Rows],
        device: torch.device,
        augment: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._condition, self._order, self._device = condition, order, device
        self._augment, self._executor = augment, ThreadPoolExecutor(1)
        self._prefetch(next(order, None))

    def __iter__(self) -> "Feed":
        return self

    def __next__(self) -> tuple[Tensor, Rows]:
        if (positions := self._next_positions) is None:
            raise StopIteration
        batch = self._condition.shown(self._pixels.result(), positions, self._device, self._augment)
        self._prefetch(next(self._order, None))
        return batch, positions

    def state_dict(self) -> dict[str, Any]:
        return {"coming": torch.tensor(self._next_positions)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._prefetch(state["coming"].numpy())

    def _prefetch(self, positions: Rows | None) -> None:
        self._next_positions = positions
        if positions is not None:
            self._pixels = self._executor.submit(self._condition.read, positions, self._device)
