"""Gives each job a GPU to itself. Snakemake counts devices, but assigns none."""

import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from urllib.parse import quote

from shortcut_audit.pipeline.running.locks import try_lock

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
ALLOCATION_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")
log = logging.getLogger(__name__)


@cache
def visible_gpus() -> list[str]:
    """Lists the GPUs as CUDA names them, or Apple's one. Asking torch would take seconds."""
    if (sys.platform, platform.machine()) == ("darwin", "arm64"):
        return ["mps"]
    if VISIBLE_DEVICES in os.environ:
        names = [name.strip() for name in os.environ[VISIBLE_DEVICES].split(",")]
        return list(takewhile(lambda name: name.isdigit() or name[:4] in ("GPU-", "MIG-"), names))
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True)
    return result.stdout.split() if result.returncode == 0 else []


@contextmanager
def lease_gpu() -> Iterator[None]:
    """Waits for a device that none of this user's jobs has, and hides the others from CUDA."""
    if not (gpus := visible_gpus()):
        yield
        return
    # A scheduler may call the device of every allocation 0.
    allocation = "".join(os.environ.get(name, "") for name in ALLOCATION_IDS)
    folder = Path(tempfile.gettempdir(), f"shortcut-audit-gpus-{os.getuid()}")
    for attempt in count():
        for gpu in gpus:
            if lock := try_lock(folder / quote(f"{allocation}-{gpu}", safe="")):
                with lock:
                    os.environ[VISIBLE_DEVICES] = gpu
                    yield
                return
        if not attempt:
            log.info("Waiting for a GPU.")
        time.sleep(0.5)
