"""What every section of the report may draw on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.base_study import BaseStudy
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import where


@dataclass(frozen=True)
class Context:
    study: BaseStudy
    samples: pd.DataFrame
    # Empty where the samples are texts, or rows of a table.
    images: NDArray[np.uint8]
    result: AuditResult
    # The hashes of each external model's files.
    model_hashes: Mapping[str, list[str]] = field(default_factory=dict)

    def reasons(self, check: str, **keys: str) -> list[str]:
        """The reasons of a check's findings. The report states no verdict of its own."""
        return where(self.result.findings, check=check, **keys)["reason"].unique().tolist()

    def threshold(self, model: str) -> float | None:
        """The threshold at which the review judged a model with two classes."""
        return next(iter(where(self.result.summary, model=model)["threshold"].dropna()), None)

    @property
    def noun(self) -> str:
        return "text" if self.study.dataset.is_text else "image"

    @property
    def synthetic(self) -> bool:
        return self.study.dataset.format == "phantom"

    def model_label(self, model: str, seed: int) -> str:
        seeds = next(known.seeds for known in self.study.models if known.name == model)
        return f"“{model}”" + f" (seed {seed})" * (len(seeds) > 1)
