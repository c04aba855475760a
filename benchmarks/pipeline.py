"""Whole studies: what a second core gives, and how much of the time is not the steps' own work.

    PYTHONPATH=tests python benchmarks/pipeline.py [built-in | nih | planning] [--folder DIR]

The built-in study runs once from a wheel and once from a git URL, each in an empty folder.
"""

import os
import time

import pandas as pd
import yaml
from measuring import HOME, data, fastest, main, size, tell
from studies import RUN, assert_same_tables, install, run, wheel_in
from workflows import named

from shortcut_audit.api import read_table
from shortcut_audit.pipeline.running.manifest import Manifest

MODELS = size(2000, 120)  # In each dry run.


def profiled(command, folder, name):
    """Its seconds, the CPU time of all its processes, and that of the steps less late imports."""
    folder.mkdir(exist_ok=True)
    (late := folder / "late-imports.txt").write_text("")
    paths = filter(None, [str(HOME / "benchmarks/probe"), os.environ.get("PYTHONPATH")])
    probe = {"PYTHONPATH": os.pathsep.join(paths), "LATE_IMPORTS": str(late)}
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
    name, study = size(("phantom", []), ("smoke", [named(folder, "smoke")]))
    two, cpu, work = profiled([wheel, "run", *study, "--cores", "2"], folder / "two", name)
    tell("Minutes for the built-in study", two / 60, most=10, form=".1f")
    tell("The built-in study's overhead on two cores", 1 - work / cpu, most=0.2, form=".0%")
    one, _, work = profiled([git, "run", *study, "--cores", "1"], folder / "one", name)
    tell("On one core, with waits", 1 - work / one, most=0.2, form=".0%")
    tell("Its speed-up from the second core", one / two, least=1.6, form=".1f")
    results = [folder / own / "results" / name for own in ("one", "two")]
    assert_same_tables(*results)
    verdicts = len(read_table(results[0] / "findings.parquet"))
    print(f"All tables are equal, with {verdicts} verdicts.")


def nih(folder):
    options = ["--cores", "2", "--config", f"data_root={data('nih-chestxray14')}"]
    elapsed, cpu, work = profiled([*RUN, named(folder, "nih"), *options], folder, "nih")
    tell("Minutes for `nih`", elapsed / 60, most=30, form=".0f")
    tell("The overhead of `nih`", 1 - work / cpu, most=0.2, form=".0%")


def planning(folder):
    """The models are in a zoo's usual shards, have a job each, and have three jobs each."""
    study = yaml.safe_load((HOME / "config/config.yaml").read_text())
    apart = {"runs": MODELS // 2, "checkpoints": 1, "runs_per_job": 1}
    changes = {
        "2,000 models": {"oodselect": {"zoo": {"runs": MODELS // 8}}},
        "2,000 jobs": {"oodselect": {"zoo": apart}},
        "6,000 jobs": {
            "audits": ["shortcut"],
            "models": [{"name": "small", "seeds": list(range(MODELS // 5))}],
            "shortcut": {"inject_p": [0, 25, 50, 75, 100]},
        },
    }
    for name, change in changes.items():
        (folder / "study.yaml").write_text(yaml.safe_dump(study | change))
        times = fastest({"plan": lambda: run([*RUN, "study.yaml", "-n"], folder)})
        tell(f"Seconds to plan {name}", times["plan"], most=10, form=".1f")


if __name__ == "__main__":
    main(built_in, nih, planning)
