"""One problem as a unit: its sentence, its picture, its evidence and what to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.core.blocks import About, Card, Gallery, Gauge, Heading, Section, unfolded
from shortcut_audit.core.measures import measured
from shortcut_audit.core.wording import count, where

REPAIR = "Ask the model's developer to try a repair, which is tested on other patients: `{}`"
MORE_IMAGES = "Add about {:,} test images of the same mix, and audit the model again."
# The evidence has all the findings of a cause.
MOST_OTHERS = 6


@dataclass(frozen=True)
class Cards:
    """Makes the cards of one page, whose first section has whatever no other claims."""

    sections: Sequence[Section]
    picture: Callable[[pd.Series], Gallery | None] = lambda _: None

    def of(self, key: str, rows: pd.DataFrame) -> Card:
        """The `rows` are the findings of one cause."""
        first = rows.iloc[0]
        text, same_verdict = first["reason"], where(rows, verdict=first["verdict"])
        # An intervention says most about a cause, so its finding is always shown.
        edited = where(same_verdict, check="reliance").head(1)
        shown = edited.iloc[0] if len(edited) else first
        if shown["check"] != first["check"]:
            text += f" {shown['reason']}"
        if len(tasks := same_verdict["task"].dropna().unique()):
            text = f"{first['task']}: {text}"
        if len(tasks) > 1:
            text += f" The problem concerns {count(len(tasks), 'task')}."
        others = rows.drop(list({first.name, shown.name}))
        openings = (others["task"].astype("str") + ": ").fillna("")
        sentences = (openings + others["reason"]).unique().tolist()
        if len(sentences) > MOST_OTHERS:
            sentences[MOST_OTHERS:] = [f"The evidence has {len(sentences) - MOST_OTHERS:,} more."]
        return Card(
            key,
            first["verdict"],
            _title(first),
            text,
            _gauge(first),
            self.picture(shown),
            list(dict.fromkeys([*_steps(first), *_steps(shown)])),
            self._evidence(first),
            sentences,
        )

    def _evidence(self, finding: pd.Series) -> str:
        """Finds the heading or the section that is most particularly about the finding."""
        blocks = unfolded(block for section in self.sections for block in section.blocks)
        headings = [block for block in blocks if isinstance(block, Heading)]
        places: list[Heading | Section] = [*headings, *self.sections]
        fitting = (own for own in places if own.about and _is_about(own.about, finding))
        return max(fitting, key=lambda own: len(own.about), default=self.sections[0]).key


def card_key(model: int, problem: int) -> str:
    """Both are counted from 1."""
    return f"finding-{model}-{problem}"


def _title(finding: pd.Series) -> str:
    """Attributes that mirror each other are named together."""
    title, cause = finding["title"], finding["cause"]
    if " or " in cause and finding["subject"] in cause.split(" or "):
        return title.removesuffix(finding["subject"]) + cause
    return title


def _is_about(about: About, finding: pd.Series) -> bool:
    return all(
        finding[key] in own if isinstance(own, tuple) else pd.isna(own) or finding[key] == own
        for key, own in about.items()
    )


def _steps(finding: pd.Series) -> list[str]:
    known, steps = finding.dropna(), []
    advice = known.get("advice", "")
    if call := known.get("repair"):
        steps.append(REPAIR.format(call))
        advice = advice.partition(f"`{call}`.")[2].strip()
    if not advice and "more_cases" in known:
        advice = MORE_IMAGES.format(known["more_cases"])
    return [*steps, *filter(None, [advice])]


def _gauge(finding: pd.Series) -> Gauge | None:
    marks = finding[["least", "most", "low", "high", "value"]].to_numpy(float)
    if not (caption := measured(finding)) or np.isnan(marks[:2]).all():
        return None
    middle, half = (np.nanmax(marks) + np.nanmin(marks)) / 2, np.ptp(marks[~np.isnan(marks)]) / 2
    least, most, low, high, value = (50 + 35 * (marks - middle) / (half or 1)).round().tolist()
    return Gauge((np.fmax(least, 0), np.fmin(most, 100)), (low, high), value, caption)
