"""Settings of a repair."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Name, OneOrMany, Settings
from shortcut_audit.edits.config import Marker

Method = Literal["refit", "erase", "augment", "fine_tune", "group_dro"]
# These change only the last layer, so the model sees each image once.
LAST_LAYER_METHODS: tuple[Method, ...] = ("refit", "erase", "augment")
# The tables among a repair's results.
TABLES = ("summary", "trials", "comparison", "thresholds")


class Repair(Settings):
    # There is no repaired model once the repair has ended without new weights.
    may_give_a_model: ClassVar[bool] = True

    model: Name | None = None
    """The model to repair, if there are several."""
    remove: Annotated[list[str], OneOrMany] = []
    """Attributes, candidates, markers, your edits, `acquisition`, `background`, `perturbation` (all
    that fail) or one such as `noise=0.05`; by default, what the audit found."""
    attributes: Annotated[list[Name], OneOrMany] = []
    markers: Annotated[list[Name], OneOrMany] = []
    """As `remove`, for a name that could mean either."""
    methods: Annotated[list[Method], OneOrMany, Field(min_length=1)] | None = None
    """By default, those of `refit`, `erase` and `augment` that apply. The others are `fine_tune`
    and `group_dro`."""
    trials: int = Field(10, ge=1)
    """The trials for each last-layer method."""
    fine_tuning_trials: int = Field(3, ge=1)
    epochs: int = Field(10, ge=1)
    """The trials for `fine_tune` and `group_dro`, and the epochs of each."""

    @property
    def named(self) -> list[str]:
        return list(dict.fromkeys([*self.remove, *self.attributes, *self.markers]))

    @property
    def augmented(self) -> list[str]:
        """The causes whose counterfactuals it may learn from, which then cannot judge it."""
        return self.named if "augment" in (self.methods or []) else []

    @property
    def fine_tunes(self) -> bool:
        return any(method not in LAST_LAYER_METHODS for method in self.methods or [])


class WithoutModel(Repair):
    """A repair that has ended, and has given the study no further model."""

    may_give_a_model = False


class Plan(Criteria):
    """The parts of a study that decide a repair."""

    model: str
    settings: Repair
    divides_the_test_split: bool
    # Whether the model was trained on the study's training split.
    is_trained: bool = False
    markers: list[Marker] = []
    edits: dict[str, str | Callable[..., Any]] = {}
    # The names of the factors that the user has found to be signs of the disease.
    disease: list[str] = []
    # These are the review's, so that the comparison looks at the same groups.
    attributes: list[str] | None = None
    targets: list[tuple[str, list[str]]] = []
