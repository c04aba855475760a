"""Logs a training loop's curves, and lets it resume after a kill with exactly the same result."""

import csv
import logging
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import atomic
from shortcut_audit.core.workspace import CURRENT, Workspace, progress

log = logging.getLogger(__name__)
Curve = Callable[[int, Mapping[str, float]], None]


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


Part = TypeVar("Part", bound=Stateful)
Notes = TypeVar("Notes", list[Any], dict[str, Any])


class Checkpointer:
    """Saves a training loop's state at intervals, and restores it after a kill.

    The loop registers its parts with `follow` and `notes`, and iterates over `steps`. Without a
    name, or outside a job, nothing is saved or logged.
    """

    def __init__(self, name: str | None = None) -> None:
        self._file: Path | None = None
        self._curve, self._interval = None, 0.0
        if name and (workspace := CURRENT.get()):
            name = workspace.numbered(name)
            self._file = workspace.scratch / f"{name}.pt"
            self._interval = workspace.checkpoint_seconds
            self._curve = _open_curve(workspace, name)
        self._saved, self._last_saved_at = _load(self._file), time.monotonic()
        self._parts: dict[str, Stateful] = {}
        self._notes: dict[str, Any] = {}
        self._done: dict[str, int] = self.notes("done", {})
        self._points: list[tuple[int, dict[str, float]]] = self.notes("points", [])
        self._rng: np.random.Generator | None = None
        if self._curve:
            for point in self._points:
                self._curve(*point)

    def seed(self, seed: int) -> np.random.Generator:
        """Seeds torch, and returns a NumPy generator whose state is saved with the loop."""
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        return self._rng

    def follow(self, name: str, part: Part) -> Part:
        if name in self._saved:
            part.load_state_dict(self._saved.pop(name))
        self._parts[name] = part
        return part

    def notes(self, name: str, fresh: Notes) -> Notes:
        """Returns the saved tensors and plain values, or else `fresh`. Change them in place."""
        self._notes[name] = self._saved.pop(name, fresh)
        return self._notes[name]

    def steps(self, phase: str, count: int) -> Iterator[int]:
        """Yields the steps of the phase that are still to be taken."""
        first = self._done.get(phase, 0)
        for step in progress(range(first, count), count - first, phase):
            # The random state is restored only now, because the loop's setup may draw numbers.
            if rng_state := self._saved.pop("chance", None):
                self._set_rng_state(*rng_state)
                log.info("%s: resuming after %d of %d", phase, step, count)
            elif self._file and time.monotonic() - self._last_saved_at >= self._interval:
                self._save(self._file)
            yield step
            self._done[phase] = step + 1

    def log(self, step: int, **values: float) -> None:
        if self._curve:
            self._points.append((step, {name: float(value) for name, value in values.items()}))
            self._curve(*self._points[-1])

    def _save(self, path: Path) -> None:
        gpu_state = {gpu: torch.get_device_module(gpu).get_rng_state() for gpu in self._gpus}
        rng_state = [torch.get_rng_state(), gpu_state, self._rng and self._rng.bit_generator.state]
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        with atomic(path) as scratch, scratch.open("wb") as file:
            torch.save(parts | self._notes | {"chance": rng_state}, file)
        self._last_saved_at = time.monotonic()

    def _set_rng_state(
        self, cpu_state: torch.Tensor, gpu_state: dict[str, torch.Tensor], numpy_state: Any
    ) -> None:
        torch.set_rng_state(cpu_state)
        for gpu in self._gpus & set(gpu_state):
            torch.get_device_module(gpu).set_rng_state(gpu_state[gpu])
        if self._rng:
            self._rng.bit_generator.state = numpy_state

    @property
    def _gpus(self) -> set[str]:
        """The kinds of device that the loop's networks are on. Each has its own random state."""
        networks = (part for part in self._parts.values() if isinstance(part, torch.nn.Module))
        return {weight.device.type for net in networks for weight in net.parameters()} - {"cpu"}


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


def _open_curve(workspace: Workspace, name: str) -> Curve:
    """Opens an empty training curve, which replaces the curve of any earlier attempt."""
    if workspace.training_log == "none":
        return lambda step, values: None
    workspace.logs.mkdir(parents=True, exist_ok=True)
    opener = {"csv": _csv, "tensorboard": _tensorboard, "wandb": _wandb}[workspace.training_log]
    return opener(workspace, workspace.logs / name)


def _csv(workspace: Workspace, path: Path) -> Curve:
    file = path.with_suffix(".csv").open("w", buffering=1, encoding="utf-8", newline="")
    writer = csv.writer(workspace.opened.enter_context(file))
    writer.writerow(["step", "metric", "value"])
    return lambda step, values: writer.writerows((step, *pair) for pair in values.items())


def _tensorboard(workspace: Workspace, path: Path) -> Curve:
    from torch.utils.tensorboard import SummaryWriter

    shutil.rmtree(path, ignore_errors=True)
    writer = workspace.opened.enter_context(SummaryWriter(str(path), flush_secs=10))

    def add(step: int, values: Mapping[str, float]) -> None:
        for metric, value in values.items():
            writer.add_scalar(metric, value, step)

    return add


def _wandb(workspace: Workspace, path: Path) -> Curve:
    import wandb

    # Only numbers are sent: the command line and the console can hold paths and labels.
    settings = wandb.Settings(console="off", silent=True, x_disable_meta=True, disable_git=True)
    try:
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "shortcut-audit"),
            group=workspace.study,
            name=f"{workspace.title} {path.name}",
            dir=path.parent,
            reinit="create_new",
            settings=settings,
        )
    except wandb.Error as error:
        raise AuditError(
            f"Weights & Biases cannot start: {error}\nRun `wandb login`, set WANDB_MODE=offline, "
            "or choose another training_log."
        ) from error
    workspace.opened.callback(run.finish)
    run.define_metric("*", step_metric="step")
    return lambda step, values: run.log({"step": step, **values})
