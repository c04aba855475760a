"""Settings of the review of a model, and the limits that its findings are held against."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.study.base import Name, OneOrMany, Settings
from shortcut_audit.study.generators import Learned, Local, named_by_kind

Limit = Annotated[float, Field(gt=0, lt=1)]
Names = Annotated[list[Name], OneOrMany]


class Limits(Settings):
    auc: Limit = 0.7
    subgroup: Limit = 0.2
    reliance: Limit = 0.1
    marker: Limit = 0.1
    perturbation: Limit = 0.1
    forecast: Limit = 0.05


class Review(Settings):
    attributes: Names | None = None
    redraw: Names | None = None
    generator: Annotated[Learned, BeforeValidator(named_by_kind)] = Local(name="local")
    images: int = Field(400, ge=20)
    show_paths: bool = False

    @model_validator(mode="after")
    def _not_fine_tuned(self) -> Self:
        if self.generator.fine_tuning:
            raise ValueError("the review's generator is not fine-tuned: remove `fine_tuning`.")
        return self
