"""One progress bar on a terminal, and a few plain lines anywhere else."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

from shortcut_audit.cli.running.transcript import Transcript

MOST_NOTES = 6
# Without a terminal, there is a line each time that another of this many parts is done.
PARTS = 8
# Before this share is done, the time left would be a wild guess.
LEAST_SHARE = 0.05


class Display:
    def __init__(self, console: Console, is_shown: bool) -> None:
        self._console, self._notes = console, set[str]()
        self._start, self._share, self._left = time.monotonic(), 0.0, ""
        columns = (
            SpinnerColumn(),
            BarColumn(20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
        )
        is_live = is_shown and console.is_terminal
        self._bar = Progress(*columns, console=console, transient=True, disable=not is_live)
        self._task = self._bar.add_task("Planning", total=1)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, transcript: Transcript) -> None:
        if (note := transcript.note) and note not in self._notes:
            self._notes.add(note)
            if len(self._notes) <= MOST_NOTES + 1:
                more = "There are more warnings in logs/snakemake.log among the results."
                self._console.print(note if len(self._notes) <= MOST_NOTES else more, markup=False)
        if not transcript.running:
            return
        before, self._share = self._share, transcript.share_done
        if self._share > max(before, LEAST_SHARE):
            self._left = _time_left((time.monotonic() - self._start) * (1 / self._share - 1))
        text = f"{transcript.stage}{self._left}"
        self._bar.update(self._task, completed=self._share, description=text)
        if self._bar.disable and int(PARTS * self._share) > int(PARTS * before):
            self._console.print(f"{self._share:.0%} {text}", markup=False)


def _time_left(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 90:
        return f", about {round(minutes / 60)} h left"
    return f", about {minutes} min left" if minutes else ", under a minute left"
