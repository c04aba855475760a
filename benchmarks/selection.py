"""The speed and memory of `shortcut-audit select`, and its subsets on a real zoo.

    python benchmarks/selection.py [quality | speed]

All on one thread. The largest zoo needs about 8 GB of memory and 1.3 GB of disk.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import data, main, seconds, size, tell

from shortcut_audit.api import read_table
from shortcut_audit.audits.oodselect.config import SearchSettings
from shortcut_audit.audits.oodselect.objective import Correctness
from shortcut_audit.audits.oodselect.solver import Quotas, tuned_scores
from shortcut_audit.audits.oodselect.splits import MODEL_SPLITS, SPLIT_CYCLE
from shortcut_audit.audits.oodselect.zoo import Zoo

RUNS = size(450, 30)
CHECKPOINTS = 4  # Of each run.
SAMPLES = size(70_000, 4000)
TRAITS = 12  # The ways in which runs differ.
# The subsets' sizes, as shares of the samples.
SHARES = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75])
THEIR_TRIALS = 5  # The authors' search for each size.
THEIR_EPOCHS = size(500, 5)
# The authors' code at its README's settings, on the same split of that zoo.
THEIR_R = pd.Series({100: -0.559, 250: -0.742, 500: -0.794, 1000: -0.710})
# A child's peak memory starts at its parent's, so a small process stands between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 976.6))
"""


def simulated_zoo(samples):
    """Runs differ in traits. The first is skill, which hurts on a sixth of the samples."""
    random = np.random.default_rng(0)
    run = np.arange(RUNS).repeat(CHECKPOINTS)
    traits = random.normal(size=(RUNS, TRAITS))[run] + 0.3 * random.normal(size=(len(run), TRAITS))
    accuracy = 0.75 + 0.04 * (traits[:, 0] + 0.5 * random.normal(size=len(run)))
    loadings = 0.3 * random.normal(size=(TRAITS, samples)).astype(np.float32)
    loadings += np.float32([[0.3]] + [[0.1]] * (TRAITS - 1))
    ease, correct = random.normal(0.5, 1, samples), np.empty((len(run), samples), bool)
    for row, own in zip(correct, traits.astype(np.float32), strict=True):
        row[:] = own @ loadings + ease > random.standard_normal(samples, np.float32)
    parts = np.array(SPLIT_CYCLE)[run % len(SPLIT_CYCLE)]
    models = pd.DataFrame({"run_id": run, "id_accuracy": accuracy, "split": parts})
    ids = pd.DataFrame({"sample_id": [f"s{n}" for n in range(samples)]})
    return Zoo(correct, models, ids.assign(label=random.integers(2, size=samples)))


def selected(zoo, sizes, out):
    """CPU seconds, peak MB, and r on the test models by size."""
    command = [Path(sys.executable).with_name("shortcut-audit"), "select", zoo, "--out", out]
    command += ["--permutations", "0", "--sizes", *map(str, sizes)]
    used = subprocess.check_output([sys.executable, "-c", MEASURED, *command])
    rows = read_table(out / "summary.parquet")
    rows = rows.query("method == 'oodselect' and models == 'test' and metric == 'pearson'")
    return *map(float, used.split()), rows.set_index("size")["value"]


def autograd_trial(fit, tune, count):
    """One of the authors' trials, written plainly. Returns its best subset on `tune`."""

    def r(accuracy, models):
        both = torch.stack([accuracy, torch.from_numpy(models.id_accuracy).float()])
        return torch.corrcoef(torch.special.ndtri(both.clamp(1e-6, 1 - 1e-6)))[0, 1]

    torch.manual_seed(0)
    fitted, tuning = (torch.from_numpy(models.correct).float() for models in (fit, tune))
    theta, lowest = torch.randn(fitted.shape[1], requires_grad=True), np.inf
    optimiser = torch.optim.Adam([theta], 0.3)
    for _ in range(THEIR_EPOCHS):
        shares = theta.sigmoid()
        optimiser.zero_grad()
        (r(fitted @ shares / shares.sum(), fit) + (shares.sum() / count - 1) ** 2).backward()
        optimiser.step()
        members = torch.zeros(len(theta)).index_fill(0, theta.topk(count, sorted=False).indices, 1)
        if (value := r(tuning @ members / count, tune)) < lowest:
            lowest, best = value, members.bool().numpy()
    return best[np.newaxis]


def speed(folder):
    zoo, sizes = simulated_zoo(SAMPLES), (SHARES * SAMPLES).astype(int)
    zoo.save(folder / "zoo")
    ours, memory, r = selected(folder / "zoo", sizes, folder / "out")
    fit, tune, test = (
        Correctness(zoo.correct[own.index], own["id_accuracy"].to_numpy().copy())
        for own in (zoo.models[zoo.models["split"] == part] for part in MODEL_SPLITS)
    )
    compared, start = sizes[[3, 5]], time.process_time()
    subsets = np.concatenate([autograd_trial(fit, tune, count) for count in compared])
    theirs = (time.process_time() - start) / len(compared) * THEIR_TRIALS * len(sizes)
    print(f"select takes {ours:.1f} CPU seconds, and the autograd solver {theirs:.0f}")
    for count, other in zip(compared, test.correlation_on(subsets), strict=True):
        print(f"r at size {count:,}: {r[count]:.3f}, and {other:.3f} after one autograd trial")

    searching = seconds(tuned_scores, fit, tune, Quotas.of(sizes), SearchSettings(), 0)
    print(f"The search takes {searching:.1f} s")

    simulated_zoo(10 * SAMPLES).save(folder / "zoo")
    larger = selected(folder / "zoo", 10 * sizes, folder / "out")[0]
    tell("Speed-up over autograd", theirs / ours, least=150, form=".0f")
    tell("Peak MB", memory, most=1000, form=".0f")
    tell("Time for ten times the samples", larger / ours, most=12, form=".1f")


def quality(folder):
    used, _, r = selected(data("zoo-ham10000"), THEIR_R.index, folder / "out")
    by_size = ", ".join(f"{value:.3f} at {count:,}" for count, value in r.items())
    print(f"On the real zoo, in {used:.1f} CPU seconds, r is {by_size}")
    tell("Mean r on the test models", r.mean(), most=-0.69, form=".3f")
    tell("The furthest behind the authors' code", (r - THEIR_R).max(), most=0.08, form=".3f")


if __name__ == "__main__":
    main(quality, speed)
