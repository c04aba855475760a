"""The limits that decide whether a check passes."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from shortcut_audit.core.settings import Settings

Limit = Annotated[float, Field(gt=0, lt=1)]


class Limits(Settings):
    auc: Limit = 0.7
    """The lowest acceptable AUC of each class."""
    rate: Limit = 0.25
    """The lowest acceptable sensitivity and specificity, where `requirements` states none."""
    subgroup: Limit = 0.1
    """The largest gap of a subgroup in sensitivity or specificity, and the largest loss of either
    at a shift's target."""
    auc_gap: Limit = 0.08
    """The largest gap of a subgroup in AUC."""
    calibration: Limit = 0.1
    """The largest gap of a subgroup in calibration."""
    reliance: Limit = 0.1
    """The largest reliance on an attribute, and the largest difference in decisions between the
    attribute's levels."""
    undetected: Limit = 0.2
    """The largest gap that need not be ruled out at a level that shows no sign of a gap. It is
    capped at twice that gap's limit. The default is 0.2, or `subgroup` if you set that key."""
    marker: Limit = 0.1
    """The largest effect of a marker."""
    perturbation: Limit = 0.1
    """The largest effect of a perturbation or of one of the `edits` on the AUC, or on the rates."""
    flipped: Limit = 0.15
    """The largest share of decisions that a marker or a perturbation may change."""
    forecast: Limit = 0.05
    """The largest loss of AUC at a shift's target, forecast or measured."""
    regression: Limit = 0.05
    """The largest loss in a rate or in AUC on all images, against the model that `compare` names. A
    subgroup has to rule out a loss of `undetected`. A sure loss of over 40% of this limit fails."""
    confounding: Limit = 0.9
    """The largest association (Cramér's V) of an attribute with a class in the test images."""
    leakage: Limit = 0.01
    """The largest share of the test images that may leak from the training data."""

    @model_validator(mode="before")
    @classmethod
    def _undetected_follows_subgroup(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and raw.get("undetected") is None:
            return raw | {"undetected": raw.get("subgroup")}
        return raw
