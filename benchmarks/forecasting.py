"""What the benchmarks of forecasts share: six models, the pipeline, and a table of errors."""

import subprocess
import sys

import pandas as pd
from measuring import HOME, size, table
from workflows import shrunk, written

from shortcut_audit.api import read_table

PLAIN = {"flip": True}
VARIED = {"flip": True, "brightness": 0.2, "contrast": 0.2, "rotate": 7}
# The rivals of the generators, as the table names them.
RIVALS = {
    "no_change": "No change",
    "best classical": "Best perturbation",
    "confidence": "Confidence",
}
SCORES = {"fpr_change": "FPR", "auc_change": "AUC"}
MODELS = [
    {"name": name, "arch": arch, "width": width, "training": {"epochs": 25, "augment": augment}}
    for name, arch, width, augment in [
        ("small-8", "small_cnn", 8, PLAIN),
        ("small-16", "small_cnn", 16, PLAIN),
        ("small-32", "small_cnn", 32, PLAIN),
        ("small-16-varied", "small_cnn", 16, VARIED),
        ("fine-4", "fine_cnn", 4, PLAIN),
        ("fine-6-varied", "fine_cnn", 6, VARIED),
    ]
][: size(None, 1)]


def stress_tests(folder, studies):
    """Runs the studies with the six models. Returns their summaries and their agreements."""
    runs = {}
    for study in studies:
        file = written(folder, shrunk(study | {"models": MODELS, "audits": ["stress"]}))
        log = file.with_suffix(".log")
        # Side by side, since each spends most of its time on one job. Their results lie apart.
        command = [sys.executable, "-m", "snakemake", "--snakefile", HOME / "Snakefile", "--nolock"]
        with log.open("w") as errors:
            runs[log] = subprocess.Popen(
                [*command, "--configfile", file, "--cores", "1"], cwd=folder, stderr=errors
            )
    if failed := [log for log, run in runs.items() if run.wait()]:
        sys.exit(failed[0].read_text()[-3000:])
    summary, agreement = (
        pd.concat(read_table(folder / "results" / s["name"] / "stress" / name) for s in studies)
        for name in ("summary.parquet", "agreement.parquet")
    )
    doubted = summary.dropna(subset="unreliable").groupby(["shift", "generator", "unreliable"])
    for (shift, generator, doubt), models in doubted["model"].nunique().items():
        print(f"{generator} is unreliable for {models} models under {shift}: {doubt}.")
    return summary, agreement


def by_forecaster(rows):
    return rows.assign(test=rows["generator"].fillna(rows["test"]))


def compared(agreement, score):
    """Prints the MAE of each test for each shift, and returns that over all of them."""
    errors = agreement.dropna(subset="shift").query(f"metric == 'mae' and score == '{score}'")
    generators = sorted(errors["generator"].dropna().unique())
    errors = by_forecaster(errors).pivot(index="test", columns="shift", values="value")
    classical = errors[errors.index.str.contains("=")]
    best = classical.mean(axis=1).idxmin()
    errors.loc["best classical"], errors.loc["best for each shift"] = (
        classical.loc[best],
        classical.min(),
    )
    shown = errors.loc[
        [*generators, "no_change", "best classical", "best for each shift", "confidence"]
    ]
    shown = shown.assign(all=shown.mean(axis=1))
    print(f"\nMAE of {score}; the best classical test is {best}\n{shown.round(3).to_string()}")
    return shown["all"]


def recorded_errors(agreement, shifts):
    """Records and returns the MAE over all shifts, by forecaster and score."""
    errors = pd.DataFrame({name: compared(agreement, score) for score, name in SCORES.items()})
    shown = errors.drop("best for each shift").rename(lambda name: RIVALS.get(name, f"`{name}`"))
    table("Mean error", shown.add_prefix(f"{shifts}: "), form=".3f")
    return errors
