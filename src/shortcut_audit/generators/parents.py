"""The attributes that an image generator is conditioned on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from shortcut_audit.data.samples import attribute


@dataclass(frozen=True)
class Parents:
    """Each attribute with its values, in the order of their one-hot code."""

    values: dict[str, list[str]]

    @classmethod
    def of(cls, samples: pd.DataFrame, names: list[str]) -> "Parents":
        return cls({name: sorted(attribute(samples, name).dropna().unique()) for name in names})

    def __len__(self) -> int:
        return sum(map(len, self.values.values()))

    def encode(self, samples: pd.DataFrame) -> Tensor:
        """One-hot; a missing value is all zeros."""
        flags = [samples[name] == value for name, known in self.values.items() for value in known]
        return torch.from_numpy(np.stack(flags, axis=1).astype(np.float32))
