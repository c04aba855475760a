"""Settings of the audit that judges generated images."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.study.base import Name, OneOrMany, Settings, require_distinct
from shortcut_audit.study.generators import VAE
from shortcut_audit.study.models import FlagOrPath, Network

CYCLES = (1, 10)
Standard = Literal["inception", "lpips"]
# The published weights. Each file's name ends in the start of its SHA-256.
STANDARD_FILES: dict[Standard, str] = {
    "inception": "weights-inception-2015-12-05-6726825d.pth",
    "lpips": "vgg16-397923af.pth",
}
JUDGES = "judges"


class Features(Network):
    name: Name

    @model_validator(mode="after")
    def _honest(self) -> Self:
        if not self.pretrained:
            raise ValueError("a network for `features` needs `pretrained` weights.")
        if self.name.casefold().startswith((JUDGES, "minimality", *STANDARD_FILES)):
            raise ValueError(f"the name {self.name!r} is taken by our own metrics: choose another.")
        return self


class Counterfactuals(Settings):
    interventions: Annotated[list[Name], OneOrMany] | None = None
    split: Literal["val", "test"] = "test"
    composition_images: int = Field(200, ge=1)
    reversibility_images: int = Field(32, ge=1)
    features: Annotated[list[Features], OneOrMany] = []
    inception: FlagOrPath = False
    lpips: FlagOrPath = False
    minimality_steps: int = Field(500, ge=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("interventions", self.interventions or [])
        require_distinct("the names of `features`", (network.name for network in self.features))
        return self

    @property
    def minimality_vae(self) -> VAE:
        return VAE(name="minimality", steps=self.minimality_steps)

    @property
    def standards(self) -> dict[Standard, Path | None]:
        """Those that are asked for, each with its file, or None to download it."""
        files: dict[Standard, Path | None] = {}
        for name, published in STANDARD_FILES.items():
            if given := getattr(self, name):
                path = None if given is True else given.expanduser()
                files[name] = path / published if path and path.is_dir() else path
        return files
