"""Locks that the system releases when their process dies, so that a kill leaves none behind."""

import errno
import fcntl
import logging
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from shortcut_audit.core.errors import AuditError

log = logging.getLogger(__name__)


def try_lock(path: Path, kind: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> IO[bytes] | None:
    """Returns a file that holds the lock until it is closed, or None if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    try:
        fcntl.lockf(file, kind)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            file.close()
            return None
        log.warning("%s cannot be locked (%s). Never run a study twice at once.", path, error)
    return file


def claim(results: Path) -> IO[bytes]:
    """Locks the results for one run, and waits until the last job of an earlier run has ended."""
    if not (lock := try_lock(results / "jobs" / "run.lock")):
        raise AuditError(
            f"Another run is writing to {results}. Wait for it, or give this study another `name`."
        )
    while not (idle := try_lock(results / "jobs" / "jobs.lock")):
        log.warning("Waiting for the jobs of an earlier run to end.")
        time.sleep(10)
    idle.close()
    return lock


def working_in(results: Path) -> AbstractContextManager[IO[bytes]]:
    lock = try_lock(results / "jobs" / "jobs.lock", fcntl.LOCK_SH)
    assert lock  # A blocking call returns only once it has the lock.
    return lock


def end_after(waiting: Callable[[], object]) -> None:
    """Ends this process and its workers as soon as `waiting` returns."""

    def watch() -> None:
        waiting()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_parent() -> None:
    """Ends this process when its parent is killed. It would otherwise go on for nobody."""
    parent = os.getppid()

    def orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)

    end_after(orphaned)
