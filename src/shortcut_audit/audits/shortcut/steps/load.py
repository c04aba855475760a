"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.shortcut.audit import ShortcutAudit
from shortcut_audit.audits.shortcut.results import Results
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images


def load(audit: ShortcutAudit, files: Sequence[Path]) -> Results:
    named = {file.stem: file for file in files}
    return Results(
        summary=read_table(named["summary"]),
        epochs=read_table(named["epochs"]),
        comparisons=read_table(named["comparisons"]),
        examples=open_images(named["examples"]),
        panels=read_table(named["triplets"] / "panels.parquet"),
        panel_images=open_images(named["triplets"] / "panels.npy"),
    )
