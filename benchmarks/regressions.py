"""How often does the release gate fail an equal model, and pass one that has lost in some group?

    python benchmarks/regressions.py [--seed 2]

Each test set has 6,000 images with a site, a sex and an age. The old model's rates are 85%.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from measuring import counted, main, size, table, tell
from situations import patients, scores
from threadpoolctl import threadpool_limits

from shortcut_audit.api import compare_predictions

IMAGES = size(6000, 1200)
RATE = 0.85  # The old model's sensitivity and specificity.
POSITIVES = 50  # In a small group.
RUNS = size(100, 1)  # For each cell.
SMALL_GROUPS = ["a site", "a pair", "the youngest", "the target"]
# The two models' errors on an image correlate, as those of two trainings do, or not at all.
CORRELATIONS = {0.8: "Correlated errors", 0: "Independent errors"}
EQUAL = "None"
LARGE = "10 points, a large site"
# The loss of sensitivity.
UPDATES = {EQUAL: 0, LARGE: 0.1, **{f"20 points, {group}": 0.2 for group in SMALL_GROUPS}}


def with_group(rows, update):
    """Returns the table with the group that loses, which has 50 positives if it is small."""
    is_small = rows["y"].cumsum() <= POSITIVES
    if "pair" in update:
        is_other_half = rows["y"].cumsum().between(POSITIVES + 1, 6 * POSITIVES)
        rows.loc[is_small | is_other_half, "site"] = "T"
        rows.loc[is_small | is_other_half, "sex"] = np.where(is_small, "F", "M")[
            is_small | is_other_half
        ]
    elif "youngest" in update:
        rows.loc[is_small, "age"] //= 6
    elif "20" in update:
        rows.loc[is_small, "site"] = "T"
    return rows, is_small if "20" in update else rows["site"] == "S0"


def verdict(update, correlation, seed, number):
    threadpool_limits(1)
    random = np.random.default_rng([seed, list(UPDATES).index(update), bool(correlation), number])
    rows, group = with_group(patients(random, IMAGES, sites=4), update)
    shared = random.normal(size=IMAGES)
    for name, lost in (("old", 0), ("new", UPDATES[update] * group)):
        noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * random.normal(size=IMAGES)
        rows[name] = scores(rows, noise, RATE - lost, RATE)
    requirements = {"target": {"site": "T"}} if "target" in update else None
    given = rows, "y", "new", "old", ["site", "sex", "age"], "patient", 0.5
    return compare_predictions(*given, requirements=requirements).verdict


def measure(seed=2):
    keys = pd.DataFrame(
        product(UPDATES, CORRELATIONS, [seed], range(RUNS)),
        columns=["update", "correlation", "seed", "number"],
    )
    with ProcessPoolExecutor(size(None, 1)) as pool:
        keys["verdict"] = list(pool.map(verdict, *(keys[name] for name in keys)))
    cells = keys.groupby(["update", "correlation"])["verdict"]
    counts = cells.agg(counted).unstack().loc[list(UPDATES), list(CORRELATIONS)]
    table("Loss", counts.rename(columns=CORRELATIONS))
    fails = cells.agg(lambda own: (own == "fail").mean())
    passes = cells.agg(lambda own: (own == "pass").mean())
    small = [update for update in UPDATES if "20" in update]
    tell("Equal models failed", fails[EQUAL].mean(), most=0.05, form=".0%")
    tell("Losses in 50 positives passed", passes[small].max(), most=0.05, form=".0%")
    tell("Losses at a large site failed", fails[LARGE, 0.8], least=0.9, form=".0%")


if __name__ == "__main__":
    main(measure)
