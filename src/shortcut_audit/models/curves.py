"""Logs the losses and scores of training while it runs."""

import csv
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.workspace import Workspace

Curve = Callable[[int, Mapping[str, float]], None]


def open_curve(workspace: Workspace, name: str) -> Curve:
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
