"""Settings of the estimate for a new site."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from shortcut_audit.audits.alignment.config import Expectation, Prevalences
from shortcut_audit.core.settings import Name, Settings
from shortcut_audit.core.text import value_key


class NewSite(Expectation):
    prevalence_at: dict[str, Prevalences] = {}
    """A `prevalence` for single sites: `{B: 0.02}`."""
    labels: Path | None = None
    """A copy of the worklist with a column `label`, or one for each task."""

    @model_validator(mode="after")
    def _is_a_copy(self) -> Self:
        if self.labels and self.labels.parts[-2:] == ("new_site", "worklist.csv"):
            raise ValueError(
                "`labels` names the worklist itself, which a run overwrites. Copy it to a folder "
                "outside the results, and name the copy."
            )
        return self

    def at(self, site: "Site") -> Expectation:
        stated = {value_key(value): ranges for value, ranges in self.prevalence_at.items()}
        own = (stated[key] for key in map(value_key, site.names) if key in stated)
        return Expectation(prevalence=next(own, self.prevalence), width=self.width)


class Site(Settings):
    """A place where a model is to be used. Without a `source`, the reference is all the rest."""

    key: Name
    attribute: str
    target: list[str]
    source: list[str] = []
    even_if_labelled: bool = False

    @property
    def title(self) -> str:
        return f"{self.attribute} {' or '.join(self.target)}"

    @property
    def names(self) -> list[str]:
        """Lists the site's names for `prevalence_at`. A pooled target has only its shift's."""
        return [self.key, *self.target] if len(self.target) == 1 else [self.key]
