"""Settings of the monitor."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from shortcut_audit.audits.alignment.config import Expectation
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Name


class Watch(Expectation):
    every: Literal["day", "week", "month", "quarter", "year"] | None = None
    """Joins dates into periods."""
    site: str | None = None
    """The attribute whose levels are watched separately."""
    false_alarms: float = Field(0.05, gt=0, lt=0.5)
    """The chance that an unchanged stream ever raises an alarm."""
    # Half of it counts for the flagged share.
    least_change: float = Field(0.1, ge=0)
    """The smallest change for an alarm, in standard deviations of the reference."""


class Monitor(Watch):
    stream: Path | None = None
    """A folder of tables like the dataset's, with optional labels, and with scores if the model is
    a table."""
    time: str | None = None
    """The column of periods or dates; by default, each file's name."""
    model: Name | None = None
    """The model to watch, if there are several."""


class Plan(Criteria):
    """The parts of a study that decide what the monitor finds."""

    model: str
    settings: Watch
