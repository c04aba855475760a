from shortcut_audit.audits.protocol import Sections
from shortcut_audit.core.blocks import Section, Text


def section(audit, context, results):
    darkest = min(found.levels["level"].min() for found in results.values())
    text = Text(f"The darkest image has the level {darkest:.0f}.")
    return Section("brightness", "Brightness", context.reasons("brightness"), [text])


SECTIONS = Sections(section)
