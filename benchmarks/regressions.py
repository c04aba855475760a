"""How often does the release gate fail an equal model, and pass one that has lost in some group?

    python benchmarks/regressions.py [--runs 100] [--seed 2]

Each test set has 6,000 images with a site, a sex and an age. The old model's rates are 85%.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from measuring import tell
from situations import patients, scores
from threadpoolctl import threadpool_limits

from shortcut_audit.api import compare_predictions

IMAGES, RATE, POSITIVES = 6000, 0.85, 50
SMALL_GROUPS = ["a site", "a pair of levels", "the youngest", "the target"]
# The two models' errors on an image correlate, as those of two trainings do, or not at all.
CORRELATIONS = [0.8, 0]
UPDATES = {
    "equal": 0,
    "10 points at a large site": 0.1,
    **{f"20 points in {group}": 0.2 for group in SMALL_GROUPS},
}


def with_group(table, update):
    """Returns the table with the group that loses, which has 50 positives if it is small."""
    is_small = table["y"].cumsum() <= POSITIVES
    if "pair" in update:
        is_other_half = table["y"].cumsum().between(POSITIVES + 1, 6 * POSITIVES)
        table.loc[is_small | is_other_half, "site"] = "T"
        table.loc[is_small | is_other_half, "sex"] = np.where(is_small, "F", "M")[
            is_small | is_other_half
        ]
    elif "youngest" in update:
        table.loc[is_small, "age"] //= 6
    elif "20" in update:
        table.loc[is_small, "site"] = "T"
    return table, is_small if "20" in update else table["site"] == "S0"


def verdict(update, correlation, seed, number):
    threadpool_limits(1)
    random = np.random.default_rng([seed, list(UPDATES).index(update), bool(correlation), number])
    table, group = with_group(patients(random, IMAGES, sites=4), update)
    shared = random.normal(size=IMAGES)
    for name, lost in (("old", 0), ("new", UPDATES[update] * group)):
        noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * random.normal(size=IMAGES)
        table[name] = scores(table, noise, RATE - lost, RATE)
    requirements = {"target": {"site": "T"}} if "target" in update else None
    given = table, "y", "new", "old", ["site", "sex", "age"], "patient", 0.5
    return compare_predictions(*given, requirements=requirements).verdict


def main(runs, seed):
    keys = pd.DataFrame(
        product(UPDATES, CORRELATIONS, [seed], range(runs)),
        columns=["update", "correlation", "seed", "number"],
    )
    with ProcessPoolExecutor() as pool:
        keys["verdict"] = list(pool.map(verdict, *(keys[name] for name in keys)))
    shares = pd.crosstab([keys["update"], keys["correlation"]], keys["verdict"], normalize="index")
    print(shares.round(2).to_string())
    small = [update for update in UPDATES if "20" in update]
    return all(
        [
            tell("Equal models that fail", shares["fail"]["equal"].mean(), most=0.05),
            tell("Losses in 50 positives that pass", shares["pass"][small].max(), most=0.05),
            tell("Losses found at a large site", shares["fail"][list(UPDATES)[1], 0.8], least=0.9),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2)
    sys.exit(not main(**vars(parser.parse_args())))
