"""Settings of discovery."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Name, OneOrMany, Settings
from shortcut_audit.models.config import Network

KEY_START = "key-"
# With this many examples from each end, an unrelated factor does not match a key by chance.
EXAMPLES = 12
# With this many digits, an example is seldom mistaken for another image.
DIGITS = 6


class Discovery(Settings):
    # Every test is corrected for this number.
    candidates: int = Field(6, ge=1, le=20)
    """How many are tried for each model."""
    names: dict[Name, str] = {}
    """Your names for the report's factors: `{ruler: key-...}` gives `hidden-ruler`."""
    # A candidate's description is taken too, but only keeps it from being inconclusive.
    disease: Annotated[list[str], OneOrMany] = []
    """The `names` that you found to be signs of the disease. They fail a model only if the labels
    disagree."""
    encoder: Network | None = None
    """A pretrained network to search too, if the model's layers cannot be read."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, key in self.names.items():
            if not re.fullmatch(f"{KEY_START}[0-9a-f]{{{2 * EXAMPLES * DIGITS}}}", key):
                raise ValueError(f"{name} needs a whole `key` from the table of candidates.")
            if name.isdigit():
                raise ValueError(f"{name} would look like a candidate's rank. Choose a word.")
        for entry in (entry for entry in self.disease if entry not in self.names):
            if entry.startswith(KEY_START) or re.fullmatch(r"hidden-\S+", entry):
                raise ValueError(
                    f"`disease` has {entry[:20]!r}. Give the factor's key a name under `names`, "
                    "and list that name."
                )
        if self.encoder and not self.encoder.pretrained:
            raise ValueError("the `encoder` needs `pretrained` weights.")
        return self


class CandidateSearch(Criteria):
    """What decides which candidates are found."""

    candidates: int = Discovery().candidates
    names: dict[str, str] = {}
    encoder: Network | None = None
    # The encoder's weights, which a study fetches.
    weights: list[Path] = []
