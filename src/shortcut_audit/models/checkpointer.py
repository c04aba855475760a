"""What a training loop needs to go on after a kill, exactly as if there had been none."""

import logging
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

from shortcut_audit.core.files import atomic
from shortcut_audit.core.progress import progress
from shortcut_audit.core.workspace import CURRENT
from shortcut_audit.models.curves import open_curve

log = logging.getLogger(__name__)


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


Part = TypeVar("Part", bound=Stateful)
Notes = TypeVar("Notes", list[Any], dict[str, Any])


class Checkpointer:
    """A loop names its parts here, and takes its steps from here. They are saved now and then.

    Without a name, or outside a job, nothing is saved or logged.
    """

    def __init__(self, name: str | None = None) -> None:
        self._file: Path | None = None
        self._curve, self._every = None, 0.0
        if name and (workspace := CURRENT.get()):
            name = workspace.numbered(name)
            self._file, self._every = workspace.scratch / f"{name}.pt", workspace.checkpoint_seconds
            self._curve = open_curve(workspace, name)
        self._saved, self._last = _load(self._file), time.monotonic()
        self._parts: dict[str, Stateful] = {}
        self._notes: dict[str, Any] = {}
        self._done: dict[str, int] = self.notes("done", {})
        self._points: list[tuple[int, dict[str, float]]] = self.notes("points", [])
        self._random: np.random.Generator | None = None
        if self._curve:
            for point in self._points:
                self._curve(*point)

    def seed(self, seed: int) -> np.random.Generator:
        """Seeds torch too."""
        torch.manual_seed(seed)
        self._random = np.random.default_rng(seed)
        return self._random

    def follow(self, name: str, part: Part) -> Part:
        if name in self._saved:
            part.load_state_dict(self._saved.pop(name))
        self._parts[name] = part
        return part

    def notes(self, name: str, fresh: Notes) -> Notes:
        """Tensors and plain values, to be changed in place."""
        self._notes[name] = self._saved.pop(name, fresh)
        return self._notes[name]

    def steps(self, phase: str, count: int) -> Iterator[int]:
        """Those that are still to be taken."""
        first = self._done.get(phase, 0)
        for step in progress(range(first, count), count - first, phase):
            # Only now: setting up the loop may have drawn random numbers again.
            if chance := self._saved.pop("chance", None):
                self._set_chance(*chance)
                log.info("%s: resuming after %d of %d", phase, step, count)
            elif self._file and time.monotonic() - self._last >= self._every:
                self._save(self._file)
            yield step
            self._done[phase] = step + 1

    def log(self, step: int, **values: float) -> None:
        if self._curve:
            self._points.append((step, {name: float(own) for name, own in values.items()}))
            self._curve(*self._points[-1])

    def _save(self, path: Path) -> None:
        gpu = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
        chance = [torch.get_rng_state(), gpu, self._random and self._random.bit_generator.state]
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        with atomic(path) as scratch, scratch.open("wb") as file:
            torch.save(parts | self._notes | {"chance": chance}, file)
        self._last = time.monotonic()

    def _set_chance(self, cpu: torch.Tensor, gpu: torch.Tensor | None, own: Any) -> None:
        torch.set_rng_state(cpu)
        if gpu is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(gpu)
        if self._random:
            self._random.bit_generator.state = own


def _load(path: Path | None) -> dict[str, Any]:
    if not (path and path.exists()):
        return {}
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, and never reads them.
            if archive.testzip() is None:
                return torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # Damage can break an archive in many ways.
        log.warning("%s", error)
    log.warning("The checkpoint %s is damaged, so this training starts again.", path)
    return {}
