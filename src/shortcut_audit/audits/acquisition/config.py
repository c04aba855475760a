"""Settings of the acquisition check."""

from shortcut_audit.core.settings import Settings


class Acquisition(Settings):
    """It has no keys of its own. Its limit is `limits.acquisition`."""
