"""The speed of the bootstrap."""

import numpy as np
from measuring import fastest, main, size, tell

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import auc

IMAGES = size(50_000, 500)
DRAWS = 1000  # As in an audit.


def speed():
    random, rows = np.random.default_rng(0), np.arange(IMAGES)
    labels = random.integers(2, size=IMAGES)
    positive = 1 / (1 + np.exp(-random.normal(labels)))
    probabilities = np.c_[1 - positive, positive]
    # Every image is its own group, which is the slowest case.
    times = fastest({"auc": lambda: auc(Bootstrap(rows, 0, DRAWS), rows, labels, probabilities)})
    tell("Seconds to bootstrap 50,000 images' AUC", times["auc"], most=5, form=".1f")


if __name__ == "__main__":
    main(speed)
