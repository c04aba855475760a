"""Shows the swapped backgrounds, and what each model makes of them."""

from collections.abc import Iterable

import pandas as pd

from shortcut_audit.audits.background.audit import BackgroundAudit
from shortcut_audit.audits.background.criteria import BACKGROUND
from shortcut_audit.audits.background.results import VERSIONS, Results, Swaps
from shortcut_audit.audits.outcomes import of_outcome, outcome_name
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Gallery, Heading, Section, Table
from shortcut_audit.core.pictures import gallery
from shortcut_audit.core.wording import SIGNED, estimate, one, where

METHOD = (
    "The inside of a positive and of a negative is each set on the background of a positive and of "
    "a negative. All four versions keep the same area, which holds the masks of all four images, "
    "so the seam cannot tell them apart. The control has the backgrounds from the image's own "
    "class. What it costs the model widens the interval."
)
COLUMNS = {
    "background_effect": "A positive's background",
    "inside_effect": "A positive's inside",
    "control_gap": "Both (the control)",
    "real_gap": "A real positive",
}
CAPTION = "Each column is one set. A model that decides by the lesion follows only the inside."


def section(audit: BackgroundAudit, context: Context, results: Results) -> Section:
    briefs, blocks = list[str](), list[Block]()
    for model, found in results.items():
        briefs += [f"In “{model}”: {reason}" for reason in found.findings["reason"].head(3)]
        briefs += [f"Not examined: {what}" for what in found.unexamined["what"].unique()]
        if found.examples:
            heading = Heading(f"“{model}”", {"model": model, "check": BACKGROUND.name})
            blocks += [heading, _gallery(found, VERSIONS, CAPTION), _table(found)]
    return Section(BACKGROUND.name, "Lesion or background", briefs, blocks, [METHOD])


def picture(
    audit: BackgroundAudit, context: Context, results: Results, finding: pd.Series
) -> Gallery | None:
    if finding["check"] != BACKGROUND.name or not (found := results[finding["model"]]).examples:
        return None
    names = "negative-negative", "negative-positive"
    return _gallery(found, names, "Each column has the same inside.")


def _gallery(found: Swaps, versions: Iterable[str], caption: str) -> Gallery:
    words = "A {} on a {}'s background"
    strips = [(words.format(*name.split("-")), found.examples[name]) for name in versions]
    return gallery(strips, caption)


def _table(found: Swaps) -> Table:
    rows = []
    for _, row in where(found.summary, metric="inside_effect").iterrows():
        own = of_outcome(found.summary, row)
        cells = (estimate(one(own, metric=metric), SIGNED) for metric in COLUMNS)
        rows.append([outcome_name(row), *cells])
    caption = "How much more often the model predicts the class with each part than without it."
    return Table(caption, ["", *COLUMNS.values()], rows)


SECTIONS = Sections(section, picture=picture)
