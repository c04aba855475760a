"""Settings of the background check."""

from pydantic import Field

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Settings


class Background(Settings):
    images: int = Field(400, ge=40)
    """The most edited images for each class or task."""


class Swapping(Criteria):
    """What decides which images are edited, and how they are scored."""

    images: int = Background().images
