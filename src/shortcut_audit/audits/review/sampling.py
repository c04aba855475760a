"""Chooses the test images that are probed and edited."""

import numpy as np
import pandas as pd

from shortcut_audit.data.samples import balanced_examples, tested

PROBED_IMAGES = 2000


def sampled_rows(samples: pd.DataFrame, count: int) -> pd.DataFrame:
    """Samples test images at random, from each class in turn.

    Images are sampled by position, so that `audit`, which knows no paths, gets the same ones.
    """
    rows = tested(samples)
    order = np.random.default_rng(0).permutation(len(rows))
    return rows.loc[balanced_examples(rows.assign(sample_id=order), count).index]
