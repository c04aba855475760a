from shortcut_audit.audits.brightness.config import Brightness

from shortcut_audit.audits.audit import Audit


class BrightnessAudit(Audit[Brightness]):
    """How bright the images are."""

    config = Brightness
    credit = "Brightness is a toy."
    layout = "brightness/levels.parquet"


AUDIT = BrightnessAudit
