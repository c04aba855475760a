"""Settings of a repair."""

from typing import Annotated, Literal

from pydantic import Field

from shortcut_audit.audits.repaired import Repaired
from shortcut_audit.core.settings import Name, OneOrMany

Method = Literal["refit", "erase", "augment", "fine_tune", "group_dro"]
# These change only the last layer, so the model sees each image once.
LAST_LAYER_METHODS: tuple[Method, ...] = ("refit", "erase", "augment")


class Repair(Repaired):
    attributes: Annotated[list[Name], OneOrMany] = []
    """The attributes, or the candidates of discovery, that the model should stop following. Without
    any, and without `markers`, these are the candidates that discovery suspects."""
    markers: Annotated[list[Name], OneOrMany] = []
    """The names of `shortcut.markers` or of your own `edits` that the model should ignore."""
    methods: Annotated[list[Method], OneOrMany, Field(min_length=1)] | None = None
    """The methods to try. The default is those of `refit`, `erase` and `augment` that apply."""
    trials: int = Field(10, ge=1)
    """The Optuna trials for each method that changes only the last layer."""
    fine_tuning_trials: int = Field(3, ge=1)
    """The trials for `fine_tune` and for `group_dro`, each of which trains the whole network."""
    epochs: int = Field(10, ge=1)
    """The passes over the fitting images in each of those trials."""

    @property
    def fine_tunes(self) -> bool:
        return any(method not in LAST_LAYER_METHODS for method in self.methods or [])
