"""A zoo: which of many models got which target sample right."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.metrics import Floats


@dataclass(frozen=True)
class HeldOut:
    """The source samples that `id_accuracy` was measured on."""

    correct: NDArray[np.bool_]  # models x samples
    samples: pd.DataFrame


@dataclass(frozen=True)
class Zoo:
    correct: NDArray[np.bool_]  # models x samples
    models: pd.DataFrame
    samples: pd.DataFrame
    # Of each sample from the source, in some network's features.
    distances: Floats | None = None
    source: HeldOut | None = None


def model_row(right: NDArray[np.bool_], answers: NDArray[np.intp]) -> dict[str, float]:
    """From what it got right on the source, and its answers on the target."""
    share = np.unique(answers, return_counts=True)[1].max() / len(answers)
    return {"id_accuracy": float(right.mean()), "top_answer_share": share}
