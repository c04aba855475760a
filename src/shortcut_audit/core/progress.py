"""Progress as whole log lines: bars would garble each other when jobs share a terminal."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


def progress(items: Iterable[T], total: int, what: str, every: float = 10.0) -> Iterator[T]:
    start = last = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last >= every and done < total:
            left = (now - start) * (total - done) / done
            log.info("%s: %d of %d, about %.0f s left", what, done, total, left)
            last = now
