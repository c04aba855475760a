"""Settings of discovery."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import OneOrMany, Settings
from shortcut_audit.models.config import Network


class Discovery(Settings):
    candidates: int = Field(6, ge=1, le=20)
    """How many candidates are tried for each model. Every test is corrected for this number."""
    disease: Annotated[list[str], OneOrMany] = []
    """The descriptions of candidates that you have looked at and found to be signs of the disease.
    Such a candidate no longer blocks a pass. One that fails still fails."""
    encoder: Network | None = None
    """A pretrained network whose layers are searched too, such as `{arch: resnet18, pretrained:
    true}`. It is meant for a model whose own layers cannot be read."""

    @model_validator(mode="after")
    def _pretrained(self) -> Self:
        if self.encoder and not self.encoder.pretrained:
            raise ValueError("the `encoder` needs `pretrained` weights.")
        return self


class CandidateSearch(Criteria):
    """What decides which candidates are found."""

    candidates: int = Discovery().candidates
    encoder: Network | None = None
    # The encoder's weights, which a study fetches.
    weights: list[Path] = []
