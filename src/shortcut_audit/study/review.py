"""Settings of the review of a model, and the limits that its findings are held against."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.study.base import Name, OneOrMany, Settings
from shortcut_audit.study.generators import Learned, Local, named_by_kind

Limit = Annotated[float, Field(gt=0, lt=1)]
Names = Annotated[list[Name], OneOrMany]


class Limits(Settings):
    auc: Limit = 0.7
    """The least AUC."""
    subgroup: Limit = 0.2
    """The largest gap of a subgroup."""
    reliance: Limit = 0.1
    """The largest reliance on an attribute."""
    marker: Limit = 0.1
    """The largest effect of a marker."""
    perturbation: Limit = 0.1
    """The largest effect of a perturbation."""
    forecast: Limit = 0.05
    """The largest loss of AUC that a stress test may forecast."""


class Review(Settings):
    attributes: Names | None = None
    """Those to review, and to adjust for. By default, all that vary."""
    redraw: Names | None = None
    """Attributes whose reliance is measured by editing images; by default, the shifted ones. Each
    trains a generator, a `judge` and a `stress.label_judge`."""
    generator: Annotated[Learned, BeforeValidator(named_by_kind)] = Local(name="local")
    """It takes no fine-tuning."""
    images: int = Field(400, ge=20)
    """How many get the markers and perturbations."""
    show_paths: bool = False
    """Shows file paths below the worst failures."""

    @model_validator(mode="after")
    def _not_fine_tuned(self) -> Self:
        if self.generator.fine_tuning:
            raise ValueError("the review's generator is not fine-tuned: remove `fine_tuning`.")
        return self
