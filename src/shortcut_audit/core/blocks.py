"""What sections are made of. All text is plain: the template escapes it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A report on a table draws nothing, and does not wait for Matplotlib.
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Plot:
    caption: str
    uri: str
    figure: "Figure"


@dataclass(frozen=True)
class Gallery:
    caption: str
    # Each row's label, and its images as data URIs.
    rows: list[tuple[str, list[str]]]
    # For each row, a few words below each image.
    notes: list[list[str]] | None = None


@dataclass(frozen=True)
class Details:
    """Folded away until the reader opens it."""

    title: str
    blocks: list["Block"]


Block = Heading | Text | Caution | Table | Plot | Gallery | Details


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    findings: list[str]
    blocks: list[Block]
    # The alarm stands at the top of the page, before any number.
    alarm: str | None = None


@dataclass(frozen=True)
class Gauge:
    """An interval against its limit. Positions are percentages of the gauge's width."""

    allowed: tuple[float, float]
    interval: tuple[float, float]
    value: float


@dataclass(frozen=True)
class Card:
    """One problem, described by its most important finding."""

    verdict: str
    title: str
    text: str
    numbers: str
    # Names the other findings that have the same cause.
    also: str
    gauge: Gauge | None
    # Data URIs, each with the words below it.
    pictures: list[tuple[str, str]]


@dataclass(frozen=True)
class Board:
    """The first screen, for one model."""

    verdict: str
    sentence: str
    # The worst verdict on each subject, with its name.
    subjects: list[tuple[str, str]]
    cards: list[Card]
    # A row for each task of a multi-label model, with its verdict.
    tasks: Table | None
    # What was not examined, and how to examine it.
    unexamined: list[tuple[str, str]]
    next_steps: list[str]


@dataclass(frozen=True)
class Page:
    name: str
    boards: list[Board]
    sections: list[Section]
    appendix: Section | None = None
    synthetic: bool = False
