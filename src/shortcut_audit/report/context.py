"""What every section of the report may draw on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.study.schema import Study


@dataclass(frozen=True)
class Context:
    study: Study
    samples: pd.DataFrame
    # Empty where the samples are texts.
    images: NDArray[np.uint8]

    @property
    def noun(self) -> str:
        return "text" if self.study.dataset.is_text else "image"

    @property
    def synthetic(self) -> bool:
        return self.study.dataset.format == "phantom"

    def model_label(self, model: str, seed: int) -> str:
        seeds = next(known.seeds for known in self.study.models if known.name == model)
        return f"{model} (seed {seed})" if len(seeds) > 1 else model
