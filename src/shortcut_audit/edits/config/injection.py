"""The markers, and the rates at which they are planted in training images."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.settings import OneOrMany, Settings, require_distinct
from shortcut_audit.edits.config.markers import Marker

MODES = {"baseline": 0, "shortcut": 100}


def _from_mode(value: Any) -> Any:
    return MODES.get(value, value) if isinstance(value, str) else value


Percent = Annotated[float, Field(ge=0, le=100), BeforeValidator(_from_mode)]


class Rates(NamedTuple):
    """The percentages of training images that carry the marker: in its class, and in the rest."""

    inject_p: float
    other_p: float

    @property
    def key(self) -> str:
        return f"p{self.inject_p:g}" + (f"-o{self.other_p:g}" if self.other_p else "")

    def variant(self, marker: str | None) -> str:
        """What paths call a model trained at these rates. All markers share the control."""
        return f"{marker}-{self.key}" if any(self) else "unmarked"

    @property
    def mode(self) -> str:
        return next((mode for mode, rate in MODES.items() if self == (rate, 0)), "injection")


CONTROL = Rates(0, 0)


class Injection(Settings):
    markers: Annotated[list[Marker], OneOrMany] = Field([Marker()], min_length=1)
    """The markers to plant. Each is the name of a kind, or a mapping of a marker's keys."""
    inject_p: Annotated[list[Percent], OneOrMany] = Field([0, 25, 50, 75, 100], min_length=1)
    """The percentages of the marked class that carry the marker in training. `baseline` is 0, and
    is always added as the control; `shortcut` is 100."""
    other_p: Annotated[list[Percent], OneOrMany] = Field([0], min_length=1)
    """The percentages of the other classes that carry the marker in training, which make the marker
    an unreliable cue. Each is combined with each `inject_p` above 0."""
    marked_class: str | None = None
    """The class that the marker stands for. By default, it is the last class."""

    @model_validator(mode="after")
    def _distinct_rates(self) -> Self:
        require_distinct("marker names", (marker.name for marker in self.markers))
        for rates in (self.inject_p, self.other_p):
            require_distinct("injection rates", (f"{rate:g}" for rate in rates))
        if any(self.other_p) and not any(self.inject_p):
            raise ValueError("`other_p` needs an `inject_p` above 0. Or change `marked_class`.")
        return self

    @property
    def strongest(self) -> Rates:
        """The rates at which the marker says most about the label."""
        return max(self.rates, key=lambda rates: (abs(rates.inject_p - rates.other_p), rates))

    @property
    def rates(self) -> list[Rates]:
        """The rates to train at, with the unmarked control first."""
        others = sorted(self.other_p)
        return [CONTROL, *(Rates(p, q) for q in others for p in sorted(self.inject_p) if p)]
