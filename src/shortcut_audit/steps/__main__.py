"""Runs a step: `python -m shortcut_audit.steps --job JOB --log FILE --NAME PATH...`.

JOB is JSON with the step's name and settings. Settings and paths become the arguments of the
step's `main`, converted to the types in its signature.
"""

import argparse
import importlib
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import validate_call

from shortcut_audit.core.errors import AuditError

log = logging.getLogger("shortcut_audit")


def run() -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--job", type=json.loads, required=True)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    given, paths = parser.parse_known_args()
    job = given.job
    _log_to(given.log, job["title"])
    main = importlib.import_module(f"shortcut_audit.steps.{job['step']}").main
    hints = get_type_hints(main)
    threads = {"threads": given.threads} if "threads" in hints else {}
    try:
        validate_call(main)(**job["settings"], **_files(hints, paths), **threads)
    except AuditError as error:
        log.error("%s", error)
        return 1
    except Exception:
        log.exception("failed")
        return 1
    return 0


def _files(hints: dict[str, Any], argv: Sequence[str]) -> dict[str, Any]:
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS, allow_abbrev=False)
    for name, hint in hints.items():
        if hint in (Path, Path | None, Sequence[Path]):
            parser.add_argument(f"--{name}", nargs="+" if hint == Sequence[Path] else None)
    return vars(parser.parse_args(argv))


def _log_to(file: Path | None, title: str) -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if file:
        handlers.append(logging.FileHandler(file, "w", encoding="utf-8"))
    logging.basicConfig(handlers=handlers, format=f"[{title}] %(message)s")
    log.setLevel(logging.INFO)


if __name__ == "__main__":
    sys.exit(run())
