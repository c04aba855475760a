"""The pretrained networks in whose features images are compared."""

from typing import Literal, Self

from pydantic import model_validator

from shortcut_audit.core.settings import Name
from shortcut_audit.models.config import Network

Standard = Literal["inception", "lpips"]
# These files hold the published weights. Each name ends in the start of the file's SHA-256.
STANDARD_FILES: dict[Standard, str] = {
    "inception": "weights-inception-2015-12-05-6726825d.pth",
    "lpips": "vgg16-397923af.pth",
}
CLASSIFIER_FEATURES = "judges"


class Features(Network):
    name: Name
    """The name of its metrics. It needs `pretrained` weights."""

    @model_validator(mode="after")
    def _pretrained_and_distinctly_named(self) -> Self:
        if not self.pretrained:
            raise ValueError("a network for `features` needs `pretrained` weights.")
        if self.name.casefold().startswith((CLASSIFIER_FEATURES, "minimality", *STANDARD_FILES)):
            raise ValueError(f"the name {self.name!r} is taken by our own metrics: choose another.")
        return self
