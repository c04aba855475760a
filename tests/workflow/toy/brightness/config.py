from shortcut_audit.core.settings import Settings


class Brightness(Settings):
    least: float = 10
    """The lowest mean grey level that passes."""
