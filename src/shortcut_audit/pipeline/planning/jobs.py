"""Builds the command of a job, in two parts.

Snakemake reruns a job when a parameter changes, unless that parameter is computed from the job's
files or threads. So `job` holds all that decides the result, and `command` holds the rest.
"""

import hashlib
import json
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from pydantic_core import to_jsonable_python

from shortcut_audit.audits.registry import AUDITS, module_name
from shortcut_audit.core.files import write_text
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.pipeline.planning.accelerators import Accelerators
from shortcut_audit.pipeline.planning.fingerprints import fingerprint, is_imported, modules
from shortcut_audit.pipeline.planning.origin import RECORDS
from shortcut_audit.pipeline.running.locks import claim
from shortcut_audit.pipeline.running.manifest import Manifest
from shortcut_audit.pipeline.running.messages import LEVELS
from shortcut_audit.pipeline.running.warm import LAUNCH, start_server
from shortcut_audit.study.schema import Study

Wildcards = Mapping[str, str]
# Linux allows a shell command 128 kB, of which quoting and the paths take their part.
LONGEST_ARGUMENT = 16_000
LONG_JOBS = RECORDS / "jobs"


@dataclass
class Jobs:
    study: Study
    manifest: Manifest
    python: str
    # This is False in the Snakemake process that a cluster starts for each job.
    planning: bool
    # The hashes of each user function's code. A job whose settings name a function reruns when that
    # function's hashes change.
    code_hashes: Mapping[str, list[str]]
    accelerators: Accelerators
    _claim: IO[bytes] | None = None
    _server: str | None = None

    def check(self, local: bool) -> bool:
        """Checks the study through the warm server, whose imports then serve the jobs too."""
        if local and self.python == sys.executable:
            self._server = start_server()
        is_sound = check_study(self.study, check_device=local, server=self._server)
        if is_sound and self.accelerators.are_idle:
            warning = f"This machine has a GPU, but networks run on {self.accelerators.obstacle}."
            print(f"[check] {LEVELS[logging.WARNING]}{warning}", file=sys.stderr)
        return is_sound

    def start(self) -> None:
        # On a full disk, Snakemake's own log would bury the job's message in tracebacks.
        logging.raiseExceptions = False
        self._claim, self.planning = claim(self.manifest.folder), False

    def job(
        self,
        step: str,
        watching: Any = None,
        uses: Sequence[str] = (),
        is_outdated: Callable[[Wildcards], bool] | None = None,
        **settings: Any,
    ) -> Callable[[Wildcards], str]:
        """Describes a job of a step such as `data.decode`.

        Each setting is a value or a function of wildcards. `watching` stands for an outside file
        that can change, and is not passed to the step. `uses` names the parts of each planned audit
        that the step imports through the registry.
        """

        used = [module_name(name, part) for name in self.study.planned_audits for part in uses]
        used += [module_name(name, "audit") for name in AUDITS if uses]
        # The runner loads the step's arguments and saves its result.
        used.append("shortcut_audit.core.storage")

        def describe(wildcards: Wildcards) -> str:
            description = _description(step, watching, settings, wildcards)
            function = f"{description['module']}.{description['function']}"
            description["code"] = fingerprint(function, *used)
            settings_json = json.dumps(description["settings"]) if self.code_hashes else ""
            if users_code := [
                hashes
                for name, hashes in self.code_hashes.items()
                if json.dumps(name) in settings_json
            ]:
                description["user_code"] = users_code
            # A job that failed leaves no record. Snakemake would take its missing output for a
            # deleted working file, and keep all that was made from the earlier output.
            if self.planning and (
                self.manifest.lost_an_input(description["key"])
                or (is_outdated and is_outdated(wildcards))
            ):
                description["outdated"] = True
            return _argument(description, LONG_JOBS)

        return describe

    def command(self, wildcards: Wildcards, input: Any, output: Any, threads: int) -> str:
        setup = self._common_setup | {
            "outputs": list(output.keys()),
            "threads": threads,
            "may_lease": self.planning or not self.accelerators.are_idle,
        }
        server = ["--server", self._server] if self._server else []
        # With `exec`, the job is Snakemake's own child, and notices when that is killed.
        words = ["exec", self.python, LAUNCH, *server, "--setup", json.dumps(setup)]
        for name, paths in [*input.items(), *output.items()]:
            if paths:
                words += [f"--{name}", *([paths] if isinstance(paths, str) else paths)]
        return shlex.join(words)

    @cached_property
    def _common_setup(self) -> dict[str, Any]:
        training = self.study.model_dump(include={"training_log", "checkpoint_seconds"})
        return {
            "folder": str(self.manifest.folder),
            "imports": _late_imports(self.study),
            "training": training | {"study": self.study.name},
        }


def check_study(
    study: Study, check_device: bool, thorough: bool = False, server: str | None = None
) -> bool:
    """Checks the study and prints what is wrong.

    The check runs in a separate process, because it may import torch.
    """
    settings = {"study": study, "check_device": check_device, "thorough": thorough}
    setup = json.dumps({"threads": min(os.cpu_count() or 1, 8), "imports": _late_imports(study)})
    start = [sys.executable, LAUNCH, *(["--server", server] if server else [])]
    with TemporaryDirectory() as folder:
        job = _argument(_description("check", None, settings, {}), Path(folder))
        return subprocess.call([*start, "--setup", setup, "--job", job]) == 0


def _late_imports(study: Study) -> list[str]:
    """What opening the study's networks imports. The warm server then does so once for all jobs."""
    has_named = any(not (network.is_built_in or network.is_custom) for network in study.networks)
    has_named = has_named or any(model.arch for model in study.external)
    return ["shortcut_audit.models.external.pointer"] * bool(study.external) + ["timm"] * has_named


def _argument(description: dict[str, Any], folder: Path) -> str:
    """Returns the job as JSON.

    A job too long for a command line goes into a file, which is named by the hash of its content.
    """
    if len(text := json.dumps(description, separators=(",", ":"))) < LONGEST_ARGUMENT:
        return text
    if not (file := folder / f"{hashlib.sha256(text.encode()).hexdigest()}.json").is_file():
        write_text(text, file)
    return json.dumps({"module": description["module"], "file": str(file)})


def _description(
    step: str, watching: Any, settings: dict[str, Any], wildcards: Wildcards
) -> dict[str, Any]:
    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(part) for key, part in value.items()}
        return to_jsonable_python(value(wildcards) if callable(value) else value)

    module, function = _step_function(step)
    # The one step of an audit without a rule file goes by the audit's name.
    name = step.removesuffix(".run.run").rpartition(".")[2]
    assignments = sorted(f"{key}={value}" for key, value in wildcards.items())
    return {
        "step": name,
        "module": module,
        "function": function,
        "title": " ".join([name, *(str(value) for _, value in wildcards.items())]),
        "key": f"{step}-{seed_for(*assignments):x}",
        "settings": resolved(settings),
        "watching": resolved(watching),
    }


@cache
def _step_function(step: str) -> tuple[str, str]:
    """Finds the module with a step's function, among an audit's steps or the shared ones.

    `review.cases.cases_table` names a function in another of an audit's modules.
    """
    owner, _, name = step.rpartition(".")
    audit, _, part = owner.partition(".")
    steps = module_name(audit, part or "steps")
    if audit not in AUDITS:
        steps = f"shortcut_audit.pipeline.steps.{owner}".removesuffix(".")
    (module,) = (
        module
        for module, names in modules().items()
        if module.startswith(steps) and name in names and not is_imported(module, name)
    )
    return module, name
