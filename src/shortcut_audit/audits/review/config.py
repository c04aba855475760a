"""Settings of the review of a model."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Name, OneOrMany, Settings
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.edits.config import EditSpec, Marker
from shortcut_audit.generators.config import Learned, Local, named_by_kind

Names = Annotated[list[Name], OneOrMany]


class CounterfactualSpec(Settings):
    """The levels of one attribute between which the review generates counterfactuals."""

    attribute: Name
    categorical: bool = False
    # Each shift gives one direction, from its source to its target.
    shifts: list[Shift] = []
    # Whether the pairs of levels that no shift names are generated too, in both directions.
    every_pair: bool = True


class Review(Settings):
    attributes: Names | None = None
    """By default, all that vary. `hidden-1` or `file-size` may be named too."""
    categorical: Names = []
    """The attributes whose numbers are codes."""
    labelled_by_score: bool = False
    """Only the score and the attributes decided which images got a label."""
    # Each needs a generator, an attribute classifier and a label classifier to be trained.
    redraw: Names | None = None
    """The attributes to test with counterfactuals; by default, the shifted ones."""
    generator: Annotated[Learned, BeforeValidator(named_by_kind)] = Local(name="local")
    """It cannot be fine-tuned."""
    images: int = Field(400, ge=20)
    views: Annotated[list[str], OneOrMany] = []
    """The most images or units that get each edit, and in which views; by default, all."""
    heat_maps: int = Field(300, ge=0)
    """How many cases get one in the browser. A model that needs occlusion gets a 25th as many."""
    show_images: bool = True
    show_paths: bool = False
    """Whether the report shows patients' images, and their paths."""

    @model_validator(mode="after")
    def _not_fine_tuned(self) -> Self:
        if self.generator.fine_tuning:
            raise ValueError("the review's generator is not fine-tuned: remove `fine_tuning`.")
        return self


class Editing(Criteria):
    """What decides which edited images a model is shown."""

    markers: list[Marker]
    # The perturbations and the user's edits, under the names of their tests.
    tests: dict[str, EditSpec | Callable[..., Any]]
    # The kinds of perturbation that are judged only within the spread of real images.
    undeclared: list[str] = []
    images: int
    views: list[str] = []
    stop_early: bool


class Scoring(Criteria):
    """What decides the estimates and the findings, given a model's scores."""

    attributes: list[str] | None = None
    # Where the model is to be used: each attribute with its values.
    targets: list[tuple[str, list[str]]] = []
    # The names of the markers, perturbations and edits, in the order of the tables.
    tests: list[str] = []
    # The most images that get each of them.
    edited_images: int = Review().images
    counterfactuals: list[CounterfactualSpec] = []
    knows_training_data: bool = False
    is_compared: bool = False
    labelled_by_score: bool = False


class ReviewSettings(Settings):
    editing: Editing
    scoring: Scoring
    heat_maps: int
    # Whether Grad-CAM can find the model's last feature map.
    has_layers: bool
