from shortcut_audit.core.settings import Settings


class Brightness(Settings):
    most: float = 0.5
    """The largest correlation of the scores with the brightness that passes."""
