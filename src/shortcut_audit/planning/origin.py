"""Notices results that have lost Snakemake's records. It would keep those after any change."""

import hashlib
import uuid
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import write_text

RECORDS = Path(".snakemake/shortcut-audit")


class Origin:
    """The note names a mark among the records, and then each `state` that a run started from."""

    def __init__(self, results: Path, state: Any) -> None:
        self._results, self._note = results, results / "jobs" / "origin.txt"
        self._state = hashlib.sha256(to_json(state)).hexdigest()[:16]

    def check(self) -> None:
        mark, *states = self._noted() or [""]
        if set(states) - {self._state} and not (RECORDS / mark).exists():
            raise AuditError(
                f"{self._results} was run with other settings, data, models or code before, and "
                "the folder .snakemake of that run, which tells what is outdated, is gone. Put it "
                f"back, rename the study, or delete {self._results}. If you are sure that no "
                f"result is outdated, delete {self._note} instead."
            )

    def remember(self) -> None:
        """Once the run starts: a dry run must leave no trace."""
        if not (noted := self._noted()):
            noted = [uuid.uuid4().hex]
            write_text("", RECORDS / noted[0])
        write_text("\n".join(dict.fromkeys([*noted, self._state])), self._note)

    def _noted(self) -> list[str]:
        return self._note.read_text("ascii", "replace").split() if self._note.is_file() else []
