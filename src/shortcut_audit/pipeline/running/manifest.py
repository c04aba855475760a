"""Records what each job read and wrote, so that no damaged or missing file goes unnoticed."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import write_text

BYTES_PER_READ = 1 << 20


@dataclass(frozen=True)
class Manifest:
    """The manifest is kept in `jobs/`, within a study's results."""

    folder: Path

    def record(
        self,
        key: str,
        step: str,
        inputs: list[Path],
        outputs: list[Path],
        seconds: float,
        device: str | None = None,
    ) -> None:
        for output in outputs:
            checksums = {self._name(file): _checksum(file) for file in _files_in(output)}
            write_text(json.dumps(checksums), self._checksums(output))
        receipt = {"step": step, "cpu_seconds": seconds, "inputs": list(map(self._name, inputs))}
        write_text(json.dumps(receipt | {"device": device}), self._receipt(key))
        shutil.rmtree(self._scratches(key), ignore_errors=True)

    def verify(self, inputs: Iterable[Path]) -> list[Any]:
        """Checks the inputs against their checksums, and returns values that identify them.

        A file without checksums is accepted as it is.
        """
        state: list[Any] = []
        for path in inputs:
            checksums = _read(checksum_file := self._checksums(path))
            for name, expected in checksums.items():
                file = self.folder / name
                if not file.is_file() or _checksum(file) != expected:
                    fault = "damaged: it is not as its job wrote it" if file.exists() else "missing"
                    raise AuditError(
                        f"{file} is {fault}. Delete {path} and run again. If you changed it on "
                        f"purpose, delete {checksum_file} instead."
                    )
            state.append(checksums or path.stat().st_mtime_ns)
        return state

    def lost_an_input(self, key: str) -> bool:
        inputs = _read(self._receipt(key)).get("inputs", [])
        return not all((self.folder / name).exists() for name in inputs)

    def scratch(self, key: str, identity: Any) -> Path:
        """Returns a folder that outlives a kill, and serves only a job of the same `identity`."""
        folder = (
            self._scratches(key) / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        )
        for other in set(folder.parent.glob("*")) - {folder}:
            shutil.rmtree(other)
        return folder

    def receipts(self) -> list[dict[str, Any]]:
        return [_read(file) for file in sorted(self.folder.glob("jobs/receipts/*.json"))]

    def devices(self) -> list[str]:
        return sorted({device for receipt in self.receipts() if (device := receipt.get("device"))})

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self.folder)

    def _receipt(self, key: str) -> Path:
        return self.folder / "jobs" / "receipts" / f"{key}.json"

    def _checksums(self, path: Path) -> Path:
        return self.folder / "jobs" / "checksums" / f"{self._name(path).replace('..', '_')}.json"

    def _scratches(self, key: str) -> Path:
        return self.folder / "jobs" / "unfinished" / key


def _read(file: Path) -> dict[str, Any]:
    try:
        return json.loads(file.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        raise AuditError(f"{file} is damaged. Delete it and run again.") from None


def _files_in(path: Path) -> Iterator[Path]:
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return (file for file in paths if file.is_file() and not file.name.startswith("."))


def _checksum(file: Path) -> str:
    """Uses CRC-32, which keeps up with the disk. It guards against accidents only."""
    value = 0
    with file.open("rb") as stream:
        while block := stream.read(BYTES_PER_READ):
            value = zlib.crc32(block, value)
        return f"{stream.tell()}:{value:08x}"
