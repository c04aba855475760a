"""Settings of the review of a model, and the limits that its findings are held against."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.settings import Name, OneOrMany, Settings
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.generators.config import Learned, Local, named_by_kind

Names = Annotated[list[Name], OneOrMany]


class Redrawing(Settings):
    """Between which levels of one attribute the review edits images."""

    attribute: Name
    categorical: bool = False
    # Each gives a direction.
    shifts: list[Shift] = []
    # Whether the pairs of levels that no shift names are drawn too, in both directions.
    every_pair: bool = True


class Review(Settings):
    attributes: Names | None = None
    """Those to review. By default, all that vary."""
    categorical: Names = []
    """Attributes whose numbers are codes, where their names and values do not show that."""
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
