"""Runs, kills and compares whole studies. The benchmarks use it too."""

import os
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import numpy as np
import pandas as pd

BIN = Path(sys.executable).parent
RUN = [BIN / "shortcut-audit", "run"]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(command, folder, succeeds=True, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert (done.returncode == 0) == succeeds, (done.stdout + done.stderr)[-8000:]
    return done.stdout + done.stderr


def wheel_in(folder):
    run([*PIP, "wheel", "--no-deps", "--no-build-isolation", Path(__file__).parents[1]], folder)
    return next(folder.glob("*.whl"))


def install(requirement, folder):
    """The command, in a new environment that borrows all other packages from this one."""
    venv.create(folder)
    run([*PIP, "--python", folder / "bin/python", "install", "--no-deps", requirement], folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/shortcut-audit"


def tables_in(results):
    """All but the working files, which hold file times."""
    found = (path for kind in ("parquet", "csv") for path in results.rglob(f"[!.]*.{kind}"))
    names = (path.relative_to(results) for path in found)
    return {name for name in names if name.parts[0] not in ("data", "logs", "jobs")}


def assert_same_tables(results, expected):
    assert tables_in(results) == tables_in(expected) != set()
    for name in tables_in(expected):
        read = pd.read_csv if name.suffix == ".csv" else pd.read_parquet
        pd.testing.assert_frame_equal(
            read(results / name), read(expected / name), check_exact=True, obj=str(name)
        )


def jobs_done(results):
    return len(list(results.glob("jobs/receipts/[!.]*")))


def kill_moments(count, jobs, seed=0):
    """Each is a number of finished jobs, a delay, and whether the jobs are killed too."""
    random = np.random.default_rng(seed)
    after = np.sort(random.choice(jobs - 2, count, replace=False))
    delays = random.choice([0, 0.5, 2], count) * random.random(count)
    return [(own, delays[number], number % 2 == 0) for number, own in enumerate(after)]


def run_and_kill(command, folder, results, moment):
    """Returns whether it was still running."""
    after, delay, everything = moment
    with (folder / "killed.log").open("a") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    before = jobs_done(results)
    while process.poll() is None and jobs_done(results) < max(after, before + 1):
        time.sleep(0.01)
    time.sleep(delay)
    if process.poll() is None:
        (os.killpg if everything else os.kill)(process.pid, signal.SIGKILL)
    assert process.wait() in (0, -signal.SIGKILL), (folder / "killed.log").read_text()[-8000:]
    return process.returncode != 0
