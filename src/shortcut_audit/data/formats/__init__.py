"""The dataset formats, by the name a study uses."""

from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.formats.ham10000 import HAM10000
from shortcut_audit.data.formats.nih import NIH
from shortcut_audit.data.formats.phantom import PHANTOM

FORMATS = {"table": Format(), "nih": NIH, "ham10000": HAM10000, "phantom": PHANTOM}
