from shortcut_audit.audits.brightness.config import Brightness

from shortcut_audit.audits.audit import ModelAudit


class BrightnessAudit(ModelAudit[Brightness]):
    config = Brightness
    credit = "Brightness is a toy."
    outputs = ("levels.parquet",)


AUDIT = BrightnessAudit
