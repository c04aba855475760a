"""A shift names the source and target values of one attribute."""

import re
from typing import Self

from pydantic import model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.text import value_key
from shortcut_audit.study.base import Name, Settings, Values


class Shift(Settings):
    attribute: Name
    source: Values
    target: Values
    name: Name | None = None

    @model_validator(mode="after")
    def _apart(self) -> Self:
        targets = set(map(value_key, self.target))
        if shared := [value for value in self.source if value_key(value) in targets]:
            raise ValueError(f"{listing(shared)} cannot be both source and target.")
        return self

    @property
    def key(self) -> str:
        """What paths and tables call this shift."""
        if self.name:
            return self.name
        spelled = "-".join([self.attribute, *self.source, "to", *self.target])
        safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", spelled)[:80]
        # Values that differ only in what was replaced must not share a folder.
        return safe if safe == spelled else f"{safe}-{seed_for(spelled) % 16**6:06x}"
