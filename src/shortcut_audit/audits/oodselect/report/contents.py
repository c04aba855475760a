"""What is in the subset: examples, enrichment, and phrases."""

import pandas as pd

from shortcut_audit.audits.examples import shown
from shortcut_audit.audits.oodselect.config import Comparison
from shortcut_audit.audits.oodselect.verdict import SIGNIFICANT
from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.blocks import Block, Table, Text
from shortcut_audit.core.storage import Frames
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.wording import PERCENT, estimate, number, where
from shortcut_audit.data.config.shifts import Shift, source_of
from shortcut_audit.data.domains import held_out
from shortcut_audit.data.samples import examples_of

MOST_CLASSES, MOST_ROWS, MOST_IN_FINDING = 4, 12, 3
PHRASES = (
    "An image-text model scored each phrase, on images that no proposer saw. That model may not "
    "know this kind of image, and a phrase can fit for a reason other than its meaning: read the "
    "ranking as a hint for what to look for in the gallery."
)


def contents(
    context: Context, settings: Comparison, shift: Shift, tables: Frames, size: int
) -> tuple[str, list[Block]]:
    """Returns a sentence that describes the subset, and the blocks that support it."""
    others = "the rest of the target" if settings.against == "rest" else source_of(shift)
    if settings.within is not None:
        others += f" (within “{settings.within}”)"
    blocks = [_examples(context, shift, where(tables["subsets"], size=size))]
    enriched = _strongest(tables["enrichment"])
    if enriched.empty:
        return f"There are too few samples to compare the subset with {others}.", blocks
    blocks.append(_enrichment(enriched, size, others))
    differences = list(
        map(_in_words, _shown_to_differ(enriched).head(MOST_IN_FINDING).to_dict("records"))
    )
    finding = f"No class, attribute or simple property is shown to tell the subset from {others}."
    if differences:
        finding = f"Against {others}, the subset of {size:,} has {'; '.join(differences)}."
    if "differences" in tables:
        phrases = tables["differences"].dropna(subset="value")
        if phrases.empty:
            return finding, [*blocks, Text("There was no phrase, or too few images to test one.")]
        blocks += [Text(PHRASES), _phrases(phrases, others)]
        if len(fitting := _shown_to_differ(phrases[phrases["value"] > 0])):
            finding += f" Of the phrases, “{fitting['phrase'].iloc[0]}” sets the subset apart most."
    return finding, blocks


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    """Sorts significant and large differences first.

    Two levels of one attribute mirror each other, so the under-represented level is dropped.
    """
    table = table.dropna(subset="value")
    levels = table.groupby(["kind", "name"])["value"].transform("size")
    table = table[(levels != 2) | (table["value"] >= 0)]
    order = table.assign(unsure=table["p_adjusted"] > SIGNIFICANT, weak=-table["effect_size"].abs())
    return order.sort_values(["unsure", "weak"], kind="stable")


def _shown_to_differ(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["p_adjusted"] <= SIGNIFICANT]


def _in_words(row: Row) -> str:
    amount = "more" if row["value"] > 0 else "less"
    return f"{amount} {'' if row['kind'] == 'property' else 'of '}{_name(row)}"


def _name(row: Row) -> str:
    return str(row["name"]) if row["kind"] == "property" else f"{row['name']} “{row['level']}”"


def _examples(context: Context, shift: Shift, ranked: pd.DataFrame) -> Block:
    pool = held_out(context.samples, shift)[1]
    subset = pool.iloc[pd.Index(pool["sample_id"]).get_indexer(ranked["sample_id"])]
    rest, rows = pool.drop(subset.index), []
    for name in subset["class_name"].value_counts().index[:MOST_CLASSES]:
        rows.append((f"{name}, selected", where(subset, class_name=name)))
        if len(others := where(rest, class_name=name)):
            rows.append((f"{name}, others", examples_of(others)))
    caption = (
        f"The highest-ranked {context.noun}s of each class in the subset of {len(subset):,}, above "
        f"random {context.noun}s from the rest of the target."
    )
    return shown(context, rows, caption)


def _enrichment(table: pd.DataFrame, size: int, others: str) -> Table:
    rows = []
    for _, row in table.head(MOST_ROWS).iterrows():
        style = "z.1f" if row["kind"] == "property" else f"z{PERCENT}"
        means = (number(row[side], style) for side in ("subset", "others"))
        rows.append([_name(row), *means, estimate(row, f"+{style}"), _p(row)])
    caption = (
        f"The subset of {size:,} against {others}, largest differences first. Properties of images "
        "are in grey levels. p is corrected for all tests, shown or not; the intervals are not."
    )
    return Table(caption, ["", "Subset", "Others", "Difference", "p"], rows)


def _phrases(table: pd.DataFrame, others: str) -> Table:
    ends = table.iloc[: 2 * MOST_ROWS // 3].index.union(table.index[-MOST_ROWS // 3 :])
    rows = [
        [row["phrase"], f"The {row['origin']}", estimate(row, "+z.3f"), _p(row)]
        for _, row in table[table.index.isin(ends) | (table["origin"] == "study")].iterrows()
    ]
    caption = (
        f"The mean cosine similarity with {table['n'].iloc[0]:,} images of the subset, minus the "
        f"mean with {others}. Positive phrases fit the subset better. p is corrected for all "
        f"{len(table)} phrases."
    )
    return Table(caption, ["Phrase", "From", "Difference", "p"], rows)


def _p(row: pd.Series) -> str:
    return "< 0.001" if row["p_adjusted"] < 0.001 else number(row["p_adjusted"], ".3f")
