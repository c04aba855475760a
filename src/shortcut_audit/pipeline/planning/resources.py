"""The threads, memory, time and GPU that a job asks for.

The amounts are generous guesses from the data's size. Memory and time double with each retry.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from shortcut_audit.pipeline.planning.accelerators import Accelerators
from shortcut_audit.study.schema import Study

# Images smaller than THREADED_SIZE keep only one thread busy.
THREADED_SIZE = 128
NETWORK_THREADS = 4
MAX_THREADS = 16
GPU_SPEEDUP = 20
# Most partitions refuse longer jobs. Training resumes, so it can span several attempts.
MAX_MINUTES = 24 * 60


class JobKind(NamedTuple):
    """Each pair has a fixed amount, and an amount for each thousand samples.

    A network's minutes are for images of 64 px.
    """

    megabytes: tuple[float, float]
    minutes: tuple[float, float]
    network: bool = False
    parallel: bool = False


KINDS = {
    "tables": JobKind((1500, 10), (5, 0.1)),
    "scores": JobKind((2500, 50), (15, 0.5)),
    "decoding": JobKind((4000, 5), (15, 1), parallel=True),
    "importing": JobKind((4000, 5), (20, 0.2)),
    "inference": JobKind((4000, 25), (20, 2), network=True),
    "training": JobKind((6000, 25), (60, 4), network=True),
    "encoding": JobKind((8000, 10), (30, 2), network=True, parallel=True),
    "describing": JobKind((32000, 1), (60, 0.01), network=True, parallel=True),
}


@dataclass(frozen=True)
class ResourceRequests:
    study: Study
    # The table of the data's rows. Snakemake asks again just before a job starts.
    rows: Path
    accelerators: Accelerators

    def threads(self, kind: str) -> int:
        if KINDS[kind].parallel:
            return MAX_THREADS
        side = self._external_side if kind == "inference" else self.study.dataset.image_size
        return NETWORK_THREADS if KINDS[kind].network and side >= THREADED_SIZE else 1

    @property
    def _external_side(self) -> int:
        """An external model has its own size. One that does not state it is rarely small."""
        external = (model for model in self.study.external if model.form != "table")
        sides = (model.input.size or THREADED_SIZE for model in external)
        return max([self.study.dataset.image_size, *sides])

    def of(self, kind: str) -> dict[str, Callable[..., int | str | None]]:
        needs, area = KINDS[kind], (self.study.dataset.image_size / 64) ** 2

        def mem_mb(wildcards: Any, attempt: int) -> int:
            batches = 500 * area**0.5 if needs.network else 0
            return self._amount(*needs.megabytes, attempt) + math.ceil(batches * attempt)

        def runtime(wildcards: Any, attempt: int) -> int:
            is_fast = needs.network and self.accelerators.are_used
            effort = area / (GPU_SPEEDUP if is_fast else 1) if needs.network else 1
            return min(
                MAX_MINUTES, self._amount(needs.minutes[0], needs.minutes[1] * effort, attempt)
            )

        return {"mem_mb": mem_mb, "runtime": runtime, **self.accelerators.requests(needs.network)}

    def _amount(self, fixed: float, each_thousand: float, attempt: int) -> int:
        samples = _row_count(self.rows, self.rows.stat().st_mtime_ns) if self.rows.exists() else 0
        return math.ceil((fixed + each_thousand * samples / 1000) * 2 ** (attempt - 1))


@cache
def _row_count(table: Path, version: int) -> int:
    try:
        return pq.read_metadata(table).num_rows
    except (OSError, ValueError):  # The job that reads the table will report the damage.
        return 0
