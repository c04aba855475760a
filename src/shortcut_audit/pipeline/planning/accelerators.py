"""Whether a study's networks get a GPU, and how a job asks a cluster for one."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from shortcut_audit.core.files import write_text
from shortcut_audit.core.settings import Device
from shortcut_audit.pipeline.planning.origin import RECORDS
from shortcut_audit.pipeline.running.gpus import visible_gpus
from shortcut_audit.pipeline.running.warm import LAUNCH

# The solver takes this for the nodes' driver, which a login node does not have.
ASSUMED_CUDA = "12.9"


@dataclass(frozen=True)
class Accelerators:
    setting: Device
    # Snakemake knows this only once it has read the Snakefile.
    is_local: Callable[[], bool]
    in_conda: bool = False
    # The user's default resources.
    defaults: Mapping[str, str] = field(default_factory=dict)

    @property
    def are_used(self) -> bool:
        """The host that submits to a cluster cannot see whether that has GPUs."""
        if self.setting != "auto":
            return self.setting != "cpu"
        if not self.is_local():
            return self._are_named
        return bool(visible_gpus()) and (self.in_conda or not self.obstacle)

    @property
    def are_idle(self) -> bool:
        """Whether this machine has a GPU that `auto` cannot use."""
        is_open = self.setting == "auto" and self.is_local() and not self.in_conda
        return is_open and bool(visible_gpus()) and bool(self.obstacle)

    @cached_property
    def obstacle(self) -> str:
        """Asks torch in another process, which takes seconds. Only a job that is to run does."""
        job = {
            "module": "shortcut_audit.pipeline.steps.probe",
            "function": "probe",
            "title": "probe",
            "settings": {},
        }
        command = [sys.executable, LAUNCH, "--setup", "{}", "--job", json.dumps(job)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip()

    def requests(self, is_network: bool) -> dict[str, Callable[..., int | str | None]]:
        """The defaults that concern a GPU apply to the jobs that use one, and to no other."""
        may_use = is_network and self.setting != "cpu"

        def gpu(wildcards: object) -> int:
            return int(may_use and not self._has_gres and self.are_used)

        # SLURM would get a model with the count 0, or a GPU twice.
        dropped = {
            "gpu_model": self._has_gres or not may_use,
            "gres": self._has_gres and not may_use,
        }
        requests: dict[str, Callable[..., int | str | None]] = {"gpu": gpu}
        for name in (name for name in self.defaults if dropped.get(name)):
            requests[name] = lambda wildcards: None
        if may_use and (partition := self.defaults.get("gpu_partition")):
            requests["slurm_partition"] = lambda wildcards: partition
        return requests

    def environment(self, plain: Path) -> Path:
        """The conda environment for networks. Without a GPU in sight, conda takes a CPU's torch."""
        is_cuda = self.setting == "cuda" or (self.setting == "auto" and self._are_named)
        if not (self.in_conda and is_cuda):
            return plain
        write_text(
            plain.read_text("utf-8").replace("- pytorch ", "- pytorch=*=cuda*\n  - pytorch "),
            file := RECORDS.absolute() / "torch-cuda.yaml",
        )
        os.environ.setdefault("CONDA_OVERRIDE_CUDA", ASSUMED_CUDA)
        return file

    @property
    def _are_named(self) -> bool:
        asks = self.defaults.get("gpu", "0") != "0"
        return asks or self._has_gres or bool({"gpu_model", "gpu_partition"} & set(self.defaults))

    @property
    def _has_gres(self) -> bool:
        return "gpu" in self.defaults.get("gres", "")
