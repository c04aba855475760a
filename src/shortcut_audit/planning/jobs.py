"""Builds the command of a job, in two parts.

Snakemake reruns a job when a parameter changes, unless that parameter is computed from the job's
files or threads. So `job` holds all that decides the result, and the command all that does not.
"""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from shortcut_audit.planning.fingerprints import PACKAGE, fingerprint
from shortcut_audit.study.schema import Study

Wildcards = Mapping[str, str]


def job(step: str, watching: Any = None, **settings: Any) -> Callable[[Wildcards], str]:
    """A step with its settings, each a value or a function of the wildcards.

    The step does not get `watching`: it stands for an outside file, whose change reruns the job.
    """

    def describe(wildcards: Wildcards) -> str:
        def resolved(value: Any) -> Any:
            return to_jsonable_python(value(wildcards) if callable(value) else value)

        description = {
            "step": step,
            "title": " ".join([step, *(str(value) for _, value in wildcards.items())]),
            "settings": {name: resolved(value) for name, value in settings.items()},
            "watching": resolved(watching),
            "code": fingerprint(step),
        }
        return json.dumps(description, separators=(",", ":"))

    return describe


def command_with(python: str) -> Callable[..., str]:
    """Runs the steps from this copy of the code, which is the one that was fingerprinted."""
    search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    start = ["env", f"PYTHONPATH={search}", python, "-m", f"{PACKAGE.name}.steps"]

    def command(wildcards: Wildcards, input: Any, output: Any, threads: int) -> str:
        words = [*start, "--threads", str(threads)]
        for name, paths in [*input.items(), *output.items()]:
            if paths:
                words += [f"--{name}", *([paths] if isinstance(paths, str) else paths)]
        return shlex.join(words)

    return command


def check_study(study: Study, check_device: bool, decode: bool = False) -> bool:
    """In a process of its own, because it may import torch. It prints what is wrong."""
    settings = {"study": study, "check_device": check_device, "decode": decode}
    command = command_with(sys.executable)({}, {}, {}, min(os.cpu_count() or 1, 8))
    return subprocess.call([*shlex.split(command), "--job", job("check", **settings)({})]) == 0
