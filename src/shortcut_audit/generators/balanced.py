"""A generator of one attribute that cannot learn the label along with it."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.graph import Node
from shortcut_audit.generators.config import Learned
from shortcut_audit.generators.learned import Generator, train_generator


def train_balanced_generator(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    name: str,
    settings: Learned,
    seed: int,
    device: torch.device,
) -> Generator:
    """Every level is sampled equally often and with the same class mix.

    Otherwise, the look of a site with many sick patients would include their disease.
    """
    trained = samples[samples["split"] == "train"]
    counts = pd.crosstab(trained[name], trained["label"])
    mix = counts.div(counts.sum(axis=1), axis=0).min()
    if not mix.any():
        raise AuditError(
            f"No class occurs at every level of {name}. Leave this attribute out of review.redraw."
        )
    sizes = trained.groupby([name, "label"])["sample_id"].transform("size")
    weights = (trained["label"].map(mix) / sizes).to_numpy(np.float64, na_value=0)
    graph, probabilities = {name: Node()}, weights / weights.sum()
    return train_generator(
        samples, images, graph, settings, seed, device, row_probabilities=probabilities
    )
