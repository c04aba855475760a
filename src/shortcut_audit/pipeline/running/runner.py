"""Runs one job: `launch.py --job JOB --log FILE --setup SETUP --NAME PATH...`.

JOB is JSON with the step's name and settings. Settings and paths become the arguments of the
step's `main`, converted to the types in its signature. SETUP has what cannot affect a result.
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

from pydantic import validate_call

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import FULL_DISK, is_full_disk, remove_partial
from shortcut_audit.core.workspace import Workspace
from shortcut_audit.pipeline.running.gpus import lease_gpu
from shortcut_audit.pipeline.running.locks import working_in
from shortcut_audit.pipeline.running.manifest import Manifest
from shortcut_audit.pipeline.running.messages import JobFormatter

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
        if job["settings"].get("device", "cpu") != "cpu" and setup.get("may_lease"):
            stack.enter_context(lease_gpu())
        step = _imported(job["module"])
        hints = get_type_hints(step)
        files = _files(hints, argv)
        threads = {"threads": setup["threads"]} if "threads" in hints else {}
        arguments = {**job["settings"], **files, **threads}
        if not log_file:
            validate_call(step)(**arguments)
            return
        manifest = Manifest(Path(setup["folder"]))
        stack.enter_context(working_in(manifest.folder))
        outputs = _paths(files, lambda name: name in setup["outputs"])
        inputs = _paths(files, lambda name: name not in setup["outputs"])
        state = manifest.verify(inputs)
        remove_partial(outputs)
        scratch = manifest.scratch(job["key"], [job, state])
        logs = log_file.with_suffix("")
        with Workspace(scratch, logs, job["title"], **setup["training"]) as workspace:
            start = _cpu_seconds()
            validate_call(step)(**arguments)
            seconds = _cpu_seconds() - start
        manifest.record(job["key"], job["step"], inputs, outputs, seconds, workspace.device)


def _cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def _imported(name: str) -> Callable[..., None]:
    module = importlib.import_module(name)
    gc.freeze()
    gc.enable()
    return module.main


def _files(hints: dict[str, Any], argv: Sequence[str]) -> dict[str, Any]:
    """Groups the paths by name. In `argv`, each `--name` is followed by its paths."""
    files: dict[str, list[Path]] = {}
    for word in argv:
        if word.startswith("--"):
            paths = files.setdefault(word.removeprefix("--"), [])
        else:
            paths.append(Path(word))
    single = {name for name, hint in hints.items() if hint in (Path, Path | None)}
    return {name: paths[0] if name in single else paths for name, paths in files.items()}


def _paths(files: dict[str, Any], wanted: Callable[[str], bool]) -> list[Path]:
    lists = [
        value if isinstance(value, list) else [value]
        for name, value in files.items()
        if wanted(name)
    ]
    return list(dict.fromkeys(path for paths in lists for path in paths))


def _log_to(file: Path | None, title: str) -> None:
    logging.raiseExceptions = False  # On a full disk, each line would bring a traceback.
    logging.basicConfig()
    log.setLevel(logging.INFO)
    if file:
        logging.root.addHandler(logging.FileHandler(file, "w", encoding="utf-8"))
    for handler in logging.root.handlers:
        handler.setFormatter(JobFormatter(title))
