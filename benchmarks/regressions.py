"""How often does the release gate fail an equal model, and find a loss at one site of four?"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from measuring import tell
from scipy.special import expit, ndtri

from shortcut_audit.api import compare_predictions

IMAGES, RUNS, RATE = 4000, 100, 0.85


def verdict(prevalence, correlation, loss, seed):
    """The two models' errors on an image correlate, as those of two trainings do."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"site": random.choice(list("ABCD"), IMAGES)})
    table["y"], table["sex"] = random.random(IMAGES) < prevalence, random.integers(2, size=IMAGES)
    shared = random.normal(size=IMAGES)
    for name, lost in (("old", 0), ("new", loss * (table["y"] & (table["site"] == "C")))):
        noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * random.normal(size=IMAGES)
        table[name] = expit((2 * table["y"] - 1) * ndtri(RATE - lost) + noise)
    return compare_predictions(table, "y", "new", "old", ["site", "sex"], threshold=0.5).verdict


def main():
    keys = list(product([0.5, 0.2], [0.8, 0], [0, 0.1], range(RUNS)))
    runs = pd.DataFrame(keys, columns=["prevalence", "correlation", "loss", "seed"])
    runs["verdict"] = [verdict(*key[:3], seed) for seed, key in enumerate(keys)]
    shares = runs.groupby(["loss", "prevalence", "correlation"])["verdict"].value_counts(True)
    print((shares := shares.unstack(fill_value=0)).round(2))
    spares = tell("Equal models that fail", shares["fail"][0].mean(), most=0.05)
    return (
        tell("Losses found, between related models", shares["fail"][0.1, 0.5, 0.8], least=0.9)
        and spares
    )


if __name__ == "__main__":
    sys.exit(not main())
