"""Whole studies: what a second core gives, and how much of the time is not the steps' own work.

    PYTHONPATH=tests python benchmarks/pipeline.py built-in|nih|planning [--folder DIR]

The built-in study runs once from a wheel and once from a git URL, each in an empty folder.
"""

import os
import sys
import time

import pandas as pd
import yaml
from forecasting import HOME, data, in_folder, options
from measuring import fastest, tell
from studies import RUN, assert_same_tables, install, run, wheel_in

from shortcut_audit.api import read_table
from shortcut_audit.pipeline.running.manifest import Manifest


def profiled(command, folder, name):
    """Its seconds, the CPU time of all its processes, and that of the steps less late imports."""
    folder.mkdir(exist_ok=True)
    (late := folder / "late-imports.txt").write_text("")
    probe = {"PYTHONPATH": str(HOME / "benchmarks/probe"), "LATE_IMPORTS": str(late)}
    start, before = time.perf_counter(), os.times()
    run(command, folder, env=os.environ | probe)
    elapsed, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    jobs = pd.DataFrame(Manifest(folder / "results" / name).receipts())
    imports = sum(float(line.split()[0]) for line in late.read_text().splitlines())
    print(f"{name}: {len(jobs)} jobs in {elapsed:.0f} s, with {imports:.0f} s of late imports")
    print(jobs.groupby("step")["cpu_seconds"].sum().nlargest(8).round().to_string(), flush=True)
    return elapsed, cpu, jobs["cpu_seconds"].sum() - imports


def built_in(folder):
    wheel = install(wheel_in(folder), folder / "from-wheel")
    git = install(f"git+{HOME.as_uri()}", folder / "from-git")
    two, cpu, work = profiled([wheel, "run", "--cores", "2"], folder / "two", "phantom")
    met = [tell("Minutes on two cores", two / 60, most=10)]
    met.append(tell("Share of the CPU time that is no step's work", 1 - work / cpu, most=0.2))
    one, _, work = profiled([git, "run", "--cores", "1"], folder / "one", "phantom")
    met.append(tell("The same of the time on one core, waits included", 1 - work / one, most=0.2))
    met.append(tell("Two cores against one", one / two, least=1.6))
    results = [folder / own / "results/phantom" for own in ("one", "two")]
    assert_same_tables(*results)
    print(
        f"All tables are equal, with {len(read_table(results[0] / 'findings.parquet'))} verdicts."
    )
    return met


def nih(folder):
    command = [*RUN, "nih", "--cores", "2", "--config", f"data_root={data('nih-chestxray14')}"]
    elapsed, cpu, work = profiled(command, folder, "nih")
    return [
        tell("Minutes on two cores", elapsed / 60, most=30),
        tell("Share of the CPU time that is no step's work", 1 - work / cpu, most=0.2),
    ]


def planning(folder):
    """2,000 models: in a zoo's usual shards, with a job each, and with three jobs each."""
    study, met = yaml.safe_load((HOME / "config/config.yaml").read_text()), []
    changes = {
        "in shards": {"oodselect": {"zoo": {"runs": 250}}},
        "a job each": {"oodselect": {"zoo": {"runs": 1000, "checkpoints": 1, "runs_per_job": 1}}},
        "marked": {
            "audits": ["shortcut"],
            "models": [{"name": "small", "seeds": list(range(400))}],
            "shortcut": {"inject_p": [0, 25, 50, 75, 100]},
        },
    }
    for name, change in changes.items():
        (folder / "study.yaml").write_text(yaml.safe_dump(study | change))
        times = fastest({"plan": lambda: run([*RUN, "study.yaml", "-n"], folder)})
        met.append(tell(f"Seconds for a dry run of 2,000 models, {name}", times["plan"], most=10))
    return met


if __name__ == "__main__":
    parts, parser = {"built-in": built_in, "nih": nih, "planning": planning}, options(__doc__)
    parser.add_argument("part", choices=parts)
    given = parser.parse_args()
    sys.exit(not all(in_folder(given.folder, parts[given.part])))
