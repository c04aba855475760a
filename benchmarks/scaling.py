"""Each step's time and memory, for the smoke study at 64 px and for ten times its images."""

import contextlib
import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
from measuring import main, own_memory, size, tell
from studies import RUN
from workflows import SHORTEST, shipped, shrunk, written

from shortcut_audit.pipeline.running.manifest import Manifest

# Each look at the memory holds the job up, and twenty a second would take a core.
WATCH_SECONDS = 0.25


def measured(folder, patients):
    study = shrunk(shipped("smoke") | size({}, SHORTEST))
    study["name"], peaks = f"patients-{patients}", {}
    study["dataset"] |= {"image_size": size(64, 32), "phantom": {"patients": patients}}
    with (folder / f"{study['name']}.log").open("w") as log:
        cold = os.environ | {"SHORTCUT_AUDIT_COLD": "1"}  # So that each job has its own memory.
        command = [*RUN, written(folder, study).name, "--cores", "2"]
        process = subprocess.Popen(command, cwd=folder, stderr=log, env=cold)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for job in psutil.Process(process.pid).children(recursive=True):
                if "--job" in (words := job.cmdline()):
                    step = json.loads(words[words.index("--job") + 1])["step"]
                    peaks[step] = max(peaks.get(step, 0), own_memory(job) / 1e6)
        time.sleep(WATCH_SECONDS)
    if process.returncode:
        sys.exit((folder / f"{study['name']}.log").read_text()[-3000:])
    assert peaks, "No job's process was seen."
    results = folder / "results" / study["name"]
    steps = pd.DataFrame(Manifest(results).receipts()).groupby("step")[["cpu_seconds"]].sum()
    print(f"{len(np.load(results / 'images.npy', 'r')):,} images", flush=True)
    return steps.assign(megabytes=pd.Series(peaks))


def measure(folder):
    few, many = measured(folder, size(500, 100)), measured(folder, size(5000, 150))
    # The small study has too few test images to be searched. discovery.py measures that growth.
    few = few.drop("discovery", errors="ignore")
    growth = (many["cpu_seconds"] / few["cpu_seconds"]).dropna()
    table = few.join(many.add_suffix(" x10")).assign(growth=growth)
    print(table.sort_values("growth").round(1).to_string())
    tell("A step's steepest growth for ten times the images", growth.max(), most=12, form=".1f")
    tell("The largest step's MB", many["megabytes"].max(), form=".0f")


if __name__ == "__main__":
    main(measure)
