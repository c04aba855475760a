"""A shift names the source and target values of one attribute."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.settings import Name, OneOrMany, Settings, Values
from shortcut_audit.core.text import value_key


class Shift(Settings):
    attribute: Name
    source: Values
    target: Values
    """An attribute, and the lists of its values to train on and to test on."""
    name: Name | None = None
    """The default has the form `site-A-to-B`."""

    @model_validator(mode="after")
    def _apart(self) -> Self:
        targets = set(map(value_key, self.target))
        if shared := [value for value in self.source if value_key(value) in targets]:
            raise ValueError(f"{listing(shared)} cannot be both source and target.")
        return self

    @property
    def key(self) -> str:
        """What paths and tables call this shift."""
        return self.name or file_name("-".join([self.attribute, *self.source, "to", *self.target]))


class Rotation(Settings):
    """Stands for a shift to each of the values, from all the others."""

    attribute: Name
    hold_out_each: Annotated[Values, Field(min_length=2)]
    """Each listed value is the target of one shift, with the others as its source."""

    @property
    def shifts(self) -> list[Shift]:
        values = self.hold_out_each
        return [
            Shift(
                attribute=self.attribute,
                source=values[:place] + values[place + 1 :],
                target=[value],
                name=file_name(f"{self.attribute}-{value}"),
            )
            for place, value in enumerate(values)
        ]


def source_of(shift: Shift) -> str:
    return f"{shift.attribute} {' or '.join(shift.source)}"


def target_of(shift: Shift) -> str:
    return f"{shift.attribute} {' or '.join(shift.target)}"


def title_of(shift: Shift) -> str:
    return f"From {source_of(shift)} to {' or '.join(shift.target)}"


def file_name(spelled: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", spelled)[:80]
    # Values that differ only in what was replaced must not share a folder.
    return safe if safe == spelled else f"{safe}-{seed_for(spelled) % 16**6:06x}"


def _unrolled(entries: list[Any]) -> list[Any]:
    shifts: list[Any] = []
    for entry in entries:
        rotates = isinstance(entry, dict) and "hold_out_each" in entry
        shifts += Rotation.model_validate(entry).shifts if rotates else [entry]
    return shifts


Shifts = Annotated[list[Shift], BeforeValidator(_unrolled), OneOrMany]
