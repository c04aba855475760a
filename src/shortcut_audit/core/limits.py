"""The limits that findings are held against."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from shortcut_audit.core.settings import Settings

Limit = Annotated[float, Field(gt=0, lt=1)]


class Limits(Settings):
    auc: Limit = 0.7
    """The least AUC of each class."""
    rate: Limit = 0.25
    """The least sensitivity and specificity, where `requirements` states none."""
    subgroup: Limit = 0.1
    """The largest gap of a subgroup in sensitivity or specificity, and the largest loss of either
    at a shift's target."""
    auc_gap: Limit = 0.08
    """The largest gap of a subgroup in AUC."""
    calibration: Limit = 0.1
    """The largest gap of a subgroup in calibration."""
    reliance: Limit = 0.1
    """The largest reliance on an attribute, and the largest difference between its levels."""
    undetected: Limit = 0.2
    """By default 0.2, or `subgroup` if you set that. The largest gap that need not be ruled out
    at a level that shows no sign of one, up to twice that gap's limit."""
    marker: Limit = 0.1
    """The largest effect of a marker."""
    perturbation: Limit = 0.1
    """The largest effect of a perturbation or of one of the `edits` on the AUC, or on the rates."""
    flipped: Limit = 0.15
    """The largest share of decisions that a marker or a perturbation may change."""
    forecast: Limit = 0.05
    """The largest loss of AUC at a shift's target, forecast or measured."""
    confounding: Limit = 0.9
    """The largest tie between an attribute and a class in the test images, as Cramér's V."""
    leakage: Limit = 0.01
    """The largest share of the test images that the training data may give away."""

    @model_validator(mode="before")
    @classmethod
    def _own_limit_is_strict(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("undetected") is None:
            return given | {"undetected": given.get("subgroup")}
        return given
