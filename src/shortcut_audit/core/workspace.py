"""What a running job has around it: a scratch folder that outlives a kill, and its logs."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

TrainingLog = Literal["csv", "tensorboard", "wandb", "none"]
CURRENT: ContextVar["Workspace | None"] = ContextVar("workspace", default=None)
T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass
class Workspace:
    scratch: Path
    logs: Path
    title: str
    study: str
    training_log: TrainingLog
    checkpoint_seconds: float
    # Words for the device that the job's networks run on, once it has chosen one.
    device: str | None = None
    # What has to be closed when the job ends.
    opened: ExitStack = field(default_factory=ExitStack)
    _names: list[str] = field(default_factory=list)

    def __enter__(self) -> "Workspace":
        self.opened.callback(CURRENT.reset, CURRENT.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        self.opened.close()

    def numbered(self, name: str) -> str:
        """A job may train several networks of a kind, always in the same order."""
        self._names.append(name)
        return name if (count := self._names.count(name)) == 1 else f"{name}-{count}"


def progress(items: Iterable[T], total: int, what: str, every: float = 10.0) -> Iterator[T]:
    start = last = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last >= every and done < total:
            left = (now - start) * (total - done) / done
            log.info("%s: %d of %d, about %.0f s left", what, done, total, left)
            last = now
