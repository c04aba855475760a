"""The outputs of the benchmark's steps, which its checks and its section read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    epochs: pd.DataFrame
    comparisons: pd.DataFrame
    examples: NDArray[np.uint8]
    panels: pd.DataFrame
    panel_images: NDArray[np.uint8]
