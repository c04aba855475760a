"""The installed command, and the drafting of studies for it."""

from shortcut_audit.cli.commands import main

__all__ = ["main"]
