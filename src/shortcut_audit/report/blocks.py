"""What sections are made of. All text is plain: the template escapes it."""

from dataclasses import dataclass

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
    figure: Figure


@dataclass(frozen=True)
class Gallery:
    caption: str
    # Each row's label, and its images as data URIs.
    rows: list[tuple[str, list[str]]]
    # For each row, a few words below each image.
    notes: list[list[str]] | None = None


Block = Heading | Text | Caution | Table | Plot | Gallery


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    findings: list[str]
    blocks: list[Block]
    # Stands at the top of the page, before any number.
    alarm: str | None = None


@dataclass(frozen=True)
class Verdicts:
    """One model's: the worst, a sentence on it, and each check's with its title."""

    overall: str
    sentence: str
    checks: list[tuple[str, str]]


@dataclass(frozen=True)
class Card:
    verdict: str
    title: str
    text: str
    numbers: str
    # Data URIs, each with the words below it.
    pictures: list[tuple[str, str]]


@dataclass(frozen=True)
class Board:
    """The first screen."""

    verdicts: list[Verdicts]
    cards: list[Card]
    untested: list[str]
    next_steps: list[str]
