"""Runs one job: `launch.py --job JOB --log FILE --setup SETUP --NAME PATH...`.

JOB is JSON with the step's function and its settings. SETUP has what cannot affect a result.

Settings and input files are loaded as the types of the function's parameters (core/storage.py). A
file named `a/b` is the field or key `b` of the parameter `a`. An output that is a parameter is the
step's to write. Each other output gets the result's field of that name, or else the whole result.
"""

import argparse
import gc
import importlib
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_type_hints

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import FULL_DISK, is_full_disk, remove_partial
from shortcut_audit.core.settings import merged
from shortcut_audit.core.storage import call, parts_of, save
from shortcut_audit.core.workspace import Workspace
from shortcut_audit.pipeline.running.gpus import lease_gpu
from shortcut_audit.pipeline.running.locks import working_in
from shortcut_audit.pipeline.running.manifest import Manifest
from shortcut_audit.pipeline.running.messages import JobFormatter

# The job waits for the input of this name and verifies it, but the step does not get it.
AWAITED = "awaited"
Files = dict[str, list[Path]]

log = logging.getLogger("shortcut_audit")


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--job", type=_job, required=True)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--setup", type=json.loads, required=True)
    options, paths = parser.parse_known_args(argv)
    status = 1
    try:
        _log_to(options.log, options.job["title"])
        _run(options.job, options.setup, options.log, paths)
        status = 0
    except Exception as error:
        if is_full_disk(error):
            log.error("%s", FULL_DISK)
        elif isinstance(error, AuditError):
            log.error("%s", error)
        else:
            log.exception("failed")
    logging.shutdown()
    sys.stdout.flush()
    return status


def _job(argument: str) -> dict[str, Any]:
    job = json.loads(argument)
    return json.loads(Path(job["file"]).read_bytes()) if "file" in job else job


def _run(
    job: dict[str, Any], setup: dict[str, Any], log_file: Path | None, argv: list[str]
) -> None:
    with ExitStack() as stack:
        if _device_in(job["settings"]) != "cpu" and setup.get("may_lease"):
            stack.enter_context(lease_gpu())
        step, files = getattr(importlib.import_module(job["module"]), job["function"]), _files(argv)
        gc.freeze()
        gc.enable()
        if not log_file:
            _call(step, job["settings"], files, setup)
            return
        manifest = Manifest(Path(setup["folder"]))
        stack.enter_context(working_in(manifest.folder))
        outputs = [path for name in setup["outputs"] for path in files.get(name, [])]
        inputs = list({path: None for own in files.values() for path in own if path not in outputs})
        state = manifest.verify(inputs)
        remove_partial(outputs)
        scratch = manifest.scratch(job["key"], [job, state])
        logs = log_file.with_suffix("")
        with Workspace(scratch, logs, job["title"], **setup["training"]) as workspace:
            start = _cpu_seconds()
            _call(step, job["settings"], files, setup)
            seconds = _cpu_seconds() - start
        manifest.record(job["key"], job["step"], inputs, outputs, seconds, workspace.device)


def _call(
    step: Callable[..., Any], settings: dict[str, Any], files: Files, setup: dict[str, Any]
) -> None:
    hints = get_type_hints(step, include_extras=True)
    unwritten = [name for name in setup.get("outputs", []) if name.partition("/")[0] not in hints]
    offered = {"threads": setup.get("threads"), "results_folder": Path(setup.get("folder", ""))}
    arguments = settings | {name: value for name, value in offered.items() if name in hints}
    for name in (name for name in files if name not in (*unwritten, AWAITED)):
        nested: Any = files[name]
        for key in reversed(name.split("/")):
            nested = {key: nested}
        arguments = merged(arguments, nested)
    result = call(step, arguments)
    parts = parts_of(hints["return"], result)
    for name in filter(files.get, unwritten):
        (path,) = files[name]
        kind, value = (
            parts[name] if name in parts or len(unwritten) > 1 else (hints["return"], result)
        )
        save(kind, value, path)


def _device_in(settings: dict[str, Any]) -> str:
    """The device is a setting of the step, or of a parameter other than the whole study."""
    parameters = (own for name, own in settings.items() if name != "study")
    holders = (own for own in (settings, *parameters) if isinstance(own, dict))
    return next((own["device"] for own in holders if "device" in own), "cpu")


def _files(argv: Sequence[str]) -> Files:
    """Groups the paths by name. In `argv`, each `--name` is followed by its paths."""
    files: Files = {}
    for word in argv:
        if word.startswith("--"):
            paths = files.setdefault(word.removeprefix("--"), [])
        else:
            paths.append(Path(word))
    return files


def _cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def _log_to(file: Path | None, title: str) -> None:
    logging.raiseExceptions = False  # On a full disk, each line would bring a traceback.
    logging.basicConfig()
    log.setLevel(logging.INFO)
    if file:
        logging.root.addHandler(logging.FileHandler(file, "w", encoding="utf-8"))
    for handler in logging.root.handlers:
        handler.setFormatter(JobFormatter(title))
