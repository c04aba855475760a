"""The running job's workspace: a scratch folder that outlives a kill, and a place for logs."""

from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

TrainingLog = Literal["csv", "tensorboard", "wandb", "none"]
CURRENT: ContextVar["Workspace | None"] = ContextVar("workspace", default=None)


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
