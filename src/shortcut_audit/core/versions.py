"""The format version that stored tables and checkpoints carry."""

from pathlib import Path

from shortcut_audit.core.errors import AuditError

FORMAT_VERSION = 1
FORMAT_KEY = "shortcut_audit.format"


def require_readable(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise AuditError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade shortcut-audit."
        )
