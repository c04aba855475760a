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
import yaml
from forecasting import HOME, in_folder, options
from measuring import own_memory, tell
from studies import RUN

from shortcut_audit.pipeline.running.manifest import Manifest


def measured(folder, patients):
    study = yaml.safe_load((HOME / "config/studies/smoke.yaml").read_text())
    study["name"], peaks = f"patients-{patients}", {}
    study["dataset"] |= {"image_size": 64, "phantom": {"patients": patients}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    with (folder / f"{study['name']}.log").open("w") as log:
        cold = os.environ | {"SHORTCUT_AUDIT_COLD": "1"}  # So that each job has its own memory.
        command = [*RUN, "study.yaml", "--cores", "2"]
        process = subprocess.Popen(command, cwd=folder, stderr=log, env=cold)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for job in psutil.Process(process.pid).children(recursive=True):
                if "--job" in (words := job.cmdline()):
                    step = json.loads(words[words.index("--job") + 1])["module"].rpartition(".")[2]
                    peaks[step] = max(peaks.get(step, 0), own_memory(job) / 1e6)
        time.sleep(0.05)
    if process.returncode:
        sys.exit((folder / f"{study['name']}.log").read_text()[-3000:])
    assert peaks, "No job's process was seen."
    results = folder / "results" / study["name"]
    steps = pd.DataFrame(Manifest(results).receipts()).groupby("step")[["cpu_seconds"]].sum()
    print(f"{len(np.load(results / 'images.npy', 'r')):,} images", flush=True)
    return steps.assign(megabytes=pd.Series(peaks))


def main(folder):
    few, many = measured(folder, 500), measured(folder, 5000)
    # The small study has too few test images to be searched. discovery.py measures that growth.
    few = few.drop("discover")
    growth = (many["cpu_seconds"] / few["cpu_seconds"]).dropna()
    table = few.join(many.add_suffix(" x10")).assign(growth=growth)
    print(table.sort_values("growth").round(1).to_string())
    more = table["megabytes x10"] - table["megabytes"]
    print(f"The largest growth in memory, in {more.idxmax()}: {more.max():.0f} MB")
    print(f"The largest step needs {many['megabytes'].max():.0f} MB.")
    return tell(f"The steepest growth, in {growth.idxmax()}", growth.max(), most=12)


if __name__ == "__main__":
    sys.exit(not in_folder(options(__doc__).parse_args().folder, main))
