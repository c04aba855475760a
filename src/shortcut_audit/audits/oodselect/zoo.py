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
    # Each sample's distance from the source, in some network's features.
    distances: Floats | None = None
    source: HeldOut | None = None


def model_row(source_correct: NDArray[np.bool_], y_pred: NDArray[np.intp]) -> dict[str, float]:
    """Summarises a model from its correctness on the source and its predictions on the target."""
    share = np.unique(y_pred, return_counts=True)[1].max() / len(y_pred)
    return {"id_accuracy": float(source_correct.mean()), "top_answer_share": share}
