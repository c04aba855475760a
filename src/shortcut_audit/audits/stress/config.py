"""Settings of the stress test."""

from pydantic import Field

from shortcut_audit.generators.config import Robustness


class Stress(Robustness):
    fpr: float = Field(0.1, gt=0, lt=1)
    """The false-positive rate for the TPR and the frozen threshold."""
    prevalence_drop: float = Field(0.25, gt=0, lt=1)
    """The share of positives or negatives that a prevalence shift removes."""
