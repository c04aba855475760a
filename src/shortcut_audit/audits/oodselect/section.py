"""Shows each shift's search, and what is in its subset."""

import numpy as np
import pandas as pd
from matplotlib.axis import Axis

from shortcut_audit.audits.examples import shown
from shortcut_audit.audits.oodselect.audit import OODSelectAudit
from shortcut_audit.audits.oodselect.config import Comparison
from shortcut_audit.audits.oodselect.objective import probit
from shortcut_audit.audits.oodselect.results import (
    ALL,
    INVERSE,
    METHODS,
    SELECTED,
    SIGNIFICANT,
    Results,
    Selection,
    ShiftResults,
    chosen_size,
    correlations,
    file_subset_findings,
    refusal,
)
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Heading, Plot, Section, Table, Text
from shortcut_audit.core.pictures import COLOURS, MARKERS, curve, panels, plot
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.wording import PERCENT, SIGNED, estimate, number, one, where
from shortcut_audit.data.config.shifts import Shift, source_of, title_of
from shortcut_audit.data.domains import held_out
from shortcut_audit.data.samples import examples_of

METHOD = (
    "Across a zoo of models trained on the source, accuracy there usually predicts accuracy on the "
    "target. OODSelect searches for target samples on which the opposite holds. r is the "
    "correlation between the two accuracies on the probit scale. Subsets were fitted on some "
    "training runs and chosen on other runs; all numbers here come from a third set of runs. The "
    "null repeats the search with the source accuracies shuffled, and should find nothing. "
    "Mislabelled and ambiguous samples give such subsets without any shift, so a shift is blamed "
    "only for what exceeds the same search on held-out source samples. The search covers the "
    "labelled target samples of all groups that have no sample in the source."
)
PHRASES = (
    "An image-text model scored each phrase, on images that no proposer saw. That model may not "
    "know this kind of image, and a phrase can fit for a reason other than its meaning: read the "
    "ranking as a hint for what to look for in the gallery."
)
# The gallery and each table should fit on one screen.
MOST_CLASSES = 4
MOST_ROWS = 12
# A finding is one sentence, which has room for this many differences.
MOST_IN_FINDING = 3
# These accuracies lie about evenly apart on a probit axis.
PERCENTS = np.array([0.1, 1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.9])


def section(audit: OODSelectAudit, context: Context, results: Results) -> Section:
    findings, blocks = list[str](), list[Block]()
    for shift in context.study.shifts:
        found = results.shifts[shift.key]
        blocks.append(Heading(title_of(shift)))
        finding = context.reasons("oodselect", shift=shift.key)[0]
        if refusal(found.summary):
            findings.append(f"{title_of(shift)}: {finding}")
            blocks.append(Text(finding))
        else:
            size = audit.settings.describe.size or chosen_size(found.summary)
            description, details = _contents(context, audit.settings.describe, shift, found, size)
            findings += [f"{finding} {description}", *file_subset_findings(found.summary)]
            blocks += [_by_size(found), correlations(found.summary), _lines(found, size)]
            blocks += [*_overlaps(found.overlaps), *details]
        if found.model_scores is not None:
            blocks.append(_model_scores(context, found.model_scores))
    return Section("oodselect", "OODSelect", findings, blocks, [METHOD])


def _by_size(selection: Selection) -> Plot:
    figure, (left, right) = panels(2, height=3.6)
    r = where(selection.summary, models="test", metric="pearson")
    left.axhline(one(r, method=ALL)["value"], color="grey", ls="--", label="Whole pool")
    left.axhline(INVERSE, color="grey", ls=":", lw=0.8)
    for (method, name), colour in zip(METHODS.items(), COLOURS, strict=False):
        if where(r, method=method)["value"].notna().any():
            left.set_prop_cycle(color=[colour])
            curve(left, where(r, method=method), "size", name)
    left.set(xlabel="Size of the subset", ylabel="r", ylim=(-1.05, 1.05))
    shares = selection.class_shares
    common = shares.groupby("class_name")["share"].max().nlargest(len(COLOURS)).index
    lines = [
        right.plot("size", "share", marker=mark, ms=4, data=where(shares, class_name=name))[0]
        for name, mark in zip(common, MARKERS, strict=False)
    ]
    right.set(xlabel="Size of the subset", ylabel="Share of the class", ylim=(0, 1.02))
    left.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)
    right.legend(lines, common, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, columnspacing=1)
    caption = (
        "Left: r on held-out models; below the dotted line, better models do worse. Right: the "
        "commonest classes in the selected subsets; the last size is the whole pool."
    )
    return plot(figure, caption)


def _lines(selection: Selection, size: int) -> Plot:
    figure, both = panels(2, height=3.4)
    r = where(selection.summary, models="test", metric="pearson")
    chosen: dict[str, Row] = {
        "Whole pool": {"method": ALL},
        f"Subset of {size:,}": {"method": SELECTED, "size": size},
    }
    for axes, (name, keys) in zip(both, chosen.items(), strict=True):
        models = where(selection.accuracies, split="test", **keys)
        # A perfect score has no probit: it is drawn half a sample short.
        least = 0.5 / models["size"]
        x, y = probit(models["id_accuracy"]), probit(models["accuracy"].clip(least, 1 - least))
        for position, (family, members) in enumerate(models.groupby("family")):
            marker = MARKERS[position % len(MARKERS)]
            axes.plot(x[members.index], y[members.index], marker, ms=3.5, alpha=0.7, label=family)
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color="grey")
        value = one(r, **keys)["value"]
        title = f"{name}: r is {'not defined' if np.isnan(value) else number(value, SIGNED)}"
        axes.set(title=title, xlabel="Accuracy on the source", ylabel="Accuracy on the target")
        for axis in (axes.xaxis, axes.yaxis):
            _in_percent(axis)
    figure.legend(*both[0].get_legend_handles_labels(), loc="outside upper left", ncols=5)
    return plot(figure, "Each point is one held-out model. The axes are on the probit scale.")


def _in_percent(axis: Axis) -> None:
    """Puts ticks at round accuracies, as finely as the range needs."""
    low, high = axis.get_view_interval()
    for percents in (PERCENTS, *(np.arange(step, 100, step) for step in (5, 2, 1, 0.5, 0.1))):
        positions = probit(percents / 100)
        if (within := (positions >= low) & (positions <= high)).sum() >= 3:
            break
    stride = 1 + within.sum() // 9
    axis.set_ticks(
        positions[within][::stride], [f"{percent:.3g}%" for percent in percents[within][::stride]]
    )


def _overlaps(overlaps: pd.DataFrame) -> list[Table]:
    nearest = overlaps.drop_duplicates("size")
    rows = [
        [f"{size:,}", f"{larger:,}", number(overlap, PERCENT), number(expected, PERCENT)]
        for size, larger, overlap, expected in nearest.itertuples(index=False)
    ]
    caption = "Each size is searched on its own. A real pattern recurs in the next larger subset."
    return [Table(caption, ["Size", "Next size", "Within it", "By chance"], rows)] if rows else []


def _model_scores(context: Context, scores: pd.DataFrame) -> Table:
    names, rows = {ALL: "The whole pool", SELECTED: "The selected subset"}, []
    for _, row in where(scores, metric="accuracy").iterrows():
        model = context.model_label(row["model"], row["seed"])
        subset = names.get(row["subset"], row["subset"])
        rows.append([model, subset, f"{row['n']:,}", estimate(row, PERCENT)])
    caption = "The study's models. The models that it trains have seen only the source."
    return Table(caption, ["Model", "Subset", "Images", "Accuracy"], rows)


def _contents(
    context: Context, settings: Comparison, shift: Shift, found: ShiftResults, size: int
) -> tuple[str, list[Block]]:
    """Returns a sentence that describes the subset, and the blocks that support it."""
    others = "the rest of the target" if settings.against == "rest" else source_of(shift)
    if settings.within is not None:
        others += f" (within “{settings.within}”)"
    blocks = [_examples(context, shift, found.sample_ids(size))]
    enriched = _strongest(found.enrichment)
    if enriched.empty:
        return f"There are too few samples to compare the subset with {others}.", blocks
    blocks.append(_enrichment(enriched, size, others))
    differences = _significant(enriched).head(MOST_IN_FINDING).to_dict("records")
    finding = f"No class, attribute or simple property is shown to tell the subset from {others}."
    if listed := "; ".join(map(_in_words, differences)):
        finding = f"Against {others}, the subset of {size:,} has {listed}."
    if found.differences is not None:
        phrases = found.differences.dropna(subset="value")
        if phrases.empty:
            return finding, [*blocks, Text("There was no phrase, or too few images to test one.")]
        blocks += [Text(PHRASES), _phrases(phrases, others)]
        if len(fitting := _significant(phrases[phrases["value"] > 0])):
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


def _significant(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["p_adjusted"] <= SIGNIFICANT]


def _in_words(row: Row) -> str:
    amount = "more" if row["value"] > 0 else "less"
    return f"{amount} {'' if row['kind'] == 'property' else 'of '}{_name(row)}"


def _name(row: Row) -> str:
    return str(row["name"]) if row["kind"] == "property" else f"{row['name']} “{row['level']}”"


def _examples(context: Context, shift: Shift, ranked: pd.Series) -> Block:
    pool = held_out(context.samples, shift)[1]
    subset = pool.iloc[pd.Index(pool["sample_id"]).get_indexer(ranked)]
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


SECTIONS = Sections(section)
