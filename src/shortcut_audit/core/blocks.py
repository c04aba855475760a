"""What sections are made of. All text is plain: the template escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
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
    # For each row, the address of its cases in the case browser.
    links: list[str] | None = None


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
    """It is shown in the order: findings, picture, evidence, method."""

    key: str
    title: str
    findings: list[str]
    blocks: list[Block]
    method: Sequence[str] = ()

    @cached_property
    def picture(self) -> Plot | Gallery | None:
        """The first plot, or else the first gallery. Its caption says where it came from."""
        if (place := self._picture_place) is None:
            return None
        picture = self.blocks[place]
        assert isinstance(picture, Plot | Gallery)
        headings = [f"{b.text}. " for b in self.blocks[:place] if isinstance(b, Heading)]
        return replace(picture, caption="".join([*headings[-1:], picture.caption]))

    @cached_property
    def evidence(self) -> list[Block]:
        """The other blocks, without a heading that the picture has left empty."""
        others = [block for n, block in enumerate(self.blocks) if n != self._picture_place]
        pairs = pairwise([*others, Heading("")])
        return [
            b for b, after in pairs if not (isinstance(b, Heading) and isinstance(after, Heading))
        ]

    @property
    def _picture_place(self) -> int | None:
        kinds = list(map(type, self.blocks))
        return next((kinds.index(kind) for kind in (Plot, Gallery) if kind in kinds), None)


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
    # Counts the other findings that have the same cause.
    also: str
    gauge: Gauge | None
    # Data URIs, each with the words below it.
    pictures: list[tuple[str, str]]
    link: str


@dataclass(frozen=True)
class Board:
    """The first screen, for one model."""

    verdict: str
    sentence: str
    cards: list[Card]
    # The problems beyond the cards, each with its verdict, its title and its cases.
    others: list[tuple[str, str, str]]
    # The rates where the model is to be used, and overall. Or a row for each of its tasks.
    rates: Table | None
    # What was not examined, and how to examine it.
    unexamined: list[tuple[str, str]]
    next_steps: list[str]


@dataclass(frozen=True)
class Page:
    name: str
    boards: list[Board]
    sections: list[Section]
    # What a review board asks for.
    appendix: Sequence[Section] = ()
    synthetic: bool = False
    # Whether a case browser lies beside the page.
    has_browser: bool = False
