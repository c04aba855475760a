"""The speed of the bootstrap."""

import sys

import numpy as np
from measuring import fastest, tell

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import auc

IMAGES, DRAWS = 50_000, 1000


def main():
    random, rows = np.random.default_rng(0), np.arange(IMAGES)
    labels = random.integers(2, size=IMAGES)
    positive = 1 / (1 + np.exp(-random.normal(labels)))
    probabilities = np.c_[1 - positive, positive]
    # Every image is its own group, which is the slowest case.
    times = fastest({"auc": lambda: auc(Bootstrap(rows, 0, DRAWS), rows, labels, probabilities)})
    return tell(f"Seconds for {DRAWS:,} draws of AUC on {IMAGES:,} images", times["auc"], most=5)


if __name__ == "__main__":
    sys.exit(not main())
