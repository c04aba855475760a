"""Notices results that Snakemake's records do not describe, and that it would always keep."""

import hashlib
import json
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import write_text

RECORDS = Path(".snakemake/shortcut-audit")
VERDICTS = ("report.html", "findings.json", "findings.parquet")


class Origin:
    """The note names a mark among the records, and then each `state` that a run started from.

    The mark vouches for one note in one folder, so a copy or a restored backup has none.
    """

    def __init__(self, results: Path, state: Any) -> None:
        self._results, self._note = results, results / "jobs" / "origin.txt"
        self._state = _digest(state)

    def check(self) -> None:
        if set(self._noted()[1:]) - {self._state} and not self._is_vouched_for():
            raise AuditError(
                f"{self._results} was run with other settings, data, models or code before, and "
                "the folder .snakemake, which tells what is outdated, has no record of that run. "
                f"Put its own back, rename the study, or delete {self._results}. If you are sure "
                f"that no result is outdated, delete {self._note} instead."
            )

    def withdraw(self, current: Collection[str], remade: Collection[str]) -> None:
        """Removes the verdicts that no longer hold, so that a run that stops leaves none behind.

        The run makes the files `remade` again, and has found those in `current` up to date.
        """
        has_changed = self._noted()[-1:] != [self._state]
        for file in (self._results / name for name in VERDICTS):
            if str(file) in remade or (has_changed and str(file) not in current):
                file.unlink(missing_ok=True)

    def remember(self) -> None:
        """Once the run starts: a dry run must leave no trace."""
        before = self._noted()
        mark, *states = before or [uuid.uuid4().hex]
        after = [mark, *(state for state in states if state != self._state), self._state]
        if before and not self._is_vouched_for():
            return  # Snakemake will have no record of the jobs that it does not run now.
        # A kill between the writes must leave the note vouched for.
        write_text(f"{self._seal(before)} {self._seal(after)}", RECORDS / mark)
        write_text("\n".join(after), self._note)
        write_text(self._seal(after), RECORDS / mark)

    def _is_vouched_for(self) -> bool:
        noted, record = self._noted(), self._results / "run.json"
        if not noted or not (RECORDS / noted[0]).is_file():
            return False
        if seals := (RECORDS / noted[0]).read_text("ascii", "replace").split():
            return self._seal(noted) in seals
        # The marks of format 1 are empty, and only the study's name tells a copy.
        named = json.loads(record.read_bytes())["study"]["name"] if record.is_file() else None
        return named in (None, self._results.name)

    def _seal(self, note: list[str]) -> str:
        return _digest([str(self._results), note])

    def _noted(self) -> list[str]:
        return self._note.read_text("ascii", "replace").split() if self._note.is_file() else []


def _digest(content: Any) -> str:
    return hashlib.sha256(to_json(content)).hexdigest()[:16]
