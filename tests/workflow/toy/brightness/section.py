from shortcut_audit.audits.protocol import Sections
from shortcut_audit.core.blocks import Section, Text


def section(audit, context, levels):
    darkest = Text(f"The darkest image has the level {levels['level'].min():.0f}.")
    return Section("brightness", "Brightness", context.reasons("brightness"), [darkest])


SECTIONS = Sections(section)
