"""Notices results that Snakemake's records do not describe, which Snakemake would always keep."""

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
VERDICT_FILES = ("report.html", "findings.json", "findings.parquet", "cases.html", "cases.parquet")


class Origin:
    """Ties a results folder to the records in .snakemake.

    The origin file names a marker file among the records, and then each `state` that a run started
    from. The marker vouches for one origin file in one folder, so it does not vouch for a copy or a
    restored backup.
    """

    def __init__(self, results: Path, state: Any) -> None:
        self._results, self._file = results, results / "jobs" / "origin.txt"
        self._state = _digest(state)

    def check(self) -> None:
        if set(self._read_origin()[1:]) - {self._state} and not self._is_vouched_for():
            raise AuditError(
                f"{self._results} was run with other settings, data, models or code before, and "
                "the folder .snakemake, which tells what is outdated, has no record of that run. "
                f"Restore that run's .snakemake, rename the study, or delete {self._results}. "
                f"If you are sure that no result is outdated, delete {self._file} instead."
            )

    def withdraw(self, current: Collection[str], remade: Collection[str]) -> None:
        """Removes the verdicts that no longer hold, so that a run that stops leaves none behind.

        The run makes the files `remade` again, and has found the files in `current` up to date.
        """
        has_changed = self._read_origin()[-1:] != [self._state]
        for file in (self._results / name for name in VERDICT_FILES):
            if str(file) in remade or (has_changed and str(file) not in current):
                file.unlink(missing_ok=True)

    def remember(self) -> None:
        """Saves the state. Call this once the run starts: a dry run must leave no trace."""
        before = self._read_origin()
        marker, *states = before or [uuid.uuid4().hex]
        after = [marker, *(state for state in states if state != self._state), self._state]
        if before and not self._is_vouched_for():
            return  # Snakemake will have no record of the jobs that it does not run now.
        # A kill between the writes must leave the origin file vouched for.
        write_text(f"{self._seal(before)} {self._seal(after)}", RECORDS / marker)
        write_text("\n".join(after), self._file)
        write_text(self._seal(after), RECORDS / marker)

    def _is_vouched_for(self) -> bool:
        origin, record = self._read_origin(), self._results / "run.json"
        if not origin or not (RECORDS / origin[0]).is_file():
            return False
        if seals := (RECORDS / origin[0]).read_text("ascii", "replace").split():
            return self._seal(origin) in seals
        # Markers of format 1 are empty, so only the study's name reveals a copy.
        study_name = json.loads(record.read_bytes())["study"]["name"] if record.is_file() else None
        return study_name in (None, self._results.name)

    def _seal(self, origin: list[str]) -> str:
        return _digest([str(self._results), origin])

    def _read_origin(self) -> list[str]:
        return self._file.read_text("ascii", "replace").split() if self._file.is_file() else []


def _digest(content: Any) -> str:
    return hashlib.sha256(to_json(content)).hexdigest()[:16]
