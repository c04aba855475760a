"""The settings of the keys `counterfactuals` and `stress` that several audits use."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.settings import Name, OneOrMany, Settings, require_distinct
from shortcut_audit.edits.config import Perturbations
from shortcut_audit.models.config import FlagOrPath, LabelClassifier
from shortcut_audit.models.perceptual_config import STANDARD_FILES, Features, Standard


class Validation(Settings):
    interventions: Annotated[list[Name], OneOrMany] | None = None
    """Nodes to set to other values, beside the shifts. By default every node, unless there are
    shifts."""
    split: Literal["val", "test"] = "test"
    """`val` evaluates validation images, for tuning. A stress test needs `test`."""
    composition_images: int = Field(200, ge=1)
    """How many random images go through ten null edits."""
    reversibility_images: int = Field(32, ge=1)
    """How many images go through an edit and its inverse ten times."""
    features: Annotated[list[Features], OneOrMany] = []
    """Further networks for distances and realism."""
    inception: FlagOrPath = False
    """The standard network of FID and KID. `true` downloads it; a path names the file or its
    folder."""
    lpips: FlagOrPath = False
    """The standard network of LPIPS. It takes the same values as `inception`."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("interventions", self.interventions or [])
        require_distinct("the names of `features`", (network.name for network in self.features))
        return self

    @property
    def standards(self) -> dict[Standard, Path | None]:
        """Maps each requested standard network to its file, or to None to download it."""
        files: dict[Standard, Path | None] = {}
        for name, published in STANDARD_FILES.items():
            if setting := getattr(self, name):
                path = None if setting is True else setting.expanduser()
                files[name] = path / published if path and path.is_dir() else path
        return files


class Robustness(Settings):
    perturbations: Perturbations = Perturbations()
    """The strengths of each classical test. `[]` leaves one out."""
    label_judge: LabelClassifier = LabelClassifier()
    """The label classifier, which checks that an edit kept the label."""
