"""Phrases, ranked by how much better they fit a subset than other images."""

import re

import pandas as pd

from shortcut_audit.audits.oodselect.contrasts import contrasts
from shortcut_audit.audits.oodselect.enrichment import MEANS
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.text import fold

KEYS = {"shift": "str", "phrase": "str", "origin": "str"} | MEANS
LONGEST_PHRASE = 120


def request_for(selected: list[str], others: list[str], count: int) -> str:
    groups = [
        f"Group {name}:\n" + "\n".join(f"- {caption}" for caption in captions)
        for name, captions in (("A", selected), ("B", others))
    ]
    return "\n\n".join(
        [
            "Here are captions of two groups of images.",
            *groups,
            f"List {count} things that can be seen more often in one group than in the other. "
            "Give each as a caption of a few words, on a numbered line. Do not mention the groups.",
        ]
    )


def phrases_in(response: str) -> list[str]:
    """Extracts the items of a numbered list, without quotes or Markdown."""
    items = re.findall(r"^\s*\d+[.)][ \t]*(.+)$", response, re.MULTILINE)
    plain = (item.replace("**", "").strip(" \"'“”.:") for item in items)
    return [item for item in plain if 0 < len(item) <= LONGEST_PHRASE]


def origins_of(configured: list[str], proposed: list[str]) -> dict[str, str]:
    """Maps each distinct phrase to its origin: the study or the proposer."""
    first: dict[str, tuple[str, str]] = {}
    for origin, phrases in (("study", configured), ("proposer", proposed)):
        for phrase in phrases:
            first.setdefault(fold(phrase), (phrase, origin))
    return dict(first.values())


def ranked(
    origins: dict[str, str], similarities: Floats, rows: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """Ranks the phrases from `similarities`, which has the shape images x phrases.

    Phrases that fit the subset better come first, and phrases that fit the other images come last.
    """
    results = zip(origins.items(), contrasts(similarities, rows, seed), strict=True)
    table = summary_table(
        ({"phrase": phrase, "origin": origin} | row for (phrase, origin), row in results), KEYS
    )
    return table.sort_values("value", ascending=False, kind="stable", ignore_index=True)
