"""The samples that a model is audited on, with all that is known about them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

NO_IMAGES = np.empty(0, np.uint8)


@dataclass(frozen=True, eq=False)
class Cohort:
    samples: pd.DataFrame
    # Empty where the samples are texts, or rows of a table.
    images: NDArray[np.uint8] = field(default_factory=NO_IMAGES.copy)
