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
    """What the metrics of this network are called. It needs `pretrained` weights."""

    @model_validator(mode="after")
    def _honest(self) -> Self:
        if not self.pretrained:
            raise ValueError("a network for `features` needs `pretrained` weights.")
        if self.name.casefold().startswith((JUDGES, "minimality", *STANDARD_FILES)):
            raise ValueError(f"the name {self.name!r} is taken by our own metrics: choose another.")
        return self


class Counterfactuals(Settings):
    interventions: Annotated[list[Name], OneOrMany] | None = None
    """Nodes to set to other values, beside the shifts. By default every node, unless there are
    shifts."""
    split: Literal["val", "test"] = "test"
    """`val` judges validation images, for tuning. A stress test needs `test`."""
    composition_images: int = Field(200, ge=1)
    """How many random images go through ten null edits."""
    reversibility_images: int = Field(32, ge=1)
    """How many go there and back ten times."""
    features: Annotated[list[Features], OneOrMany] = []
    """Further networks for distances and realism."""
    inception: FlagOrPath = False
    """The standard network of FID and KID. `true` downloads it; a path names the file or its
    folder."""
    lpips: FlagOrPath = False
    """That of LPIPS, likewise."""
    minimality_steps: int = Field(500, ge=1)
    """Training steps of the VAE that measures minimality."""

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
