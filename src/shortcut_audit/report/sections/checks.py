"""Whether the data itself gives the labels away, through leaks or through attributes."""

import pandas as pd

from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.blocks import Block, Gallery, Heading, Section, Table
from shortcut_audit.core.pictures import gallery
from shortcut_audit.core.wording import PERCENT, count, estimate, one, where
from shortcut_audit.data.description import DataDescription
from shortcut_audit.data.leaks import KINDS, copies

MOST_CLASS_COLUMNS = 7
# Cohen's bound for a small association.
SMALL_ASSOCIATION = 0.1
ABOUT = {"check": ("leakage", "confounding", "blank_groups")}
METHOD = (
    "A model can use an attribute as a shortcut where the attribute is associated with the label. "
    "Cramér's V is 0 for no association and 1 where the attribute decides the label. The value "
    "that chance alone gives is subtracted. An association does not show that any model uses the "
    "attribute."
)


def checks_section(context: Context, description: DataDescription) -> Section:
    duplicates, leaks = context.cohort.duplicates, description.leaks
    summary = description.associations
    findings = [_leak_finding(context, duplicates, leaks)]
    blocks: list[Block] = []
    if len(leaks):
        blocks += [Heading("Leaks between splits"), _leak_table(leaks)]
    if len(duplicates) and len(context.images):
        blocks += [Heading("Duplicates"), _pairs(context, duplicates, leaks)]
    associations = where(summary, metric="cramers_v").sort_values("value", ascending=False)
    if len(associations) and not context.study.dataset.tasks:
        findings.append(_association_finding(associations))
        blocks += [Heading("Attributes and the label"), _association_table(associations, summary)]
    return Section("checks", "Checks on the data", findings, blocks, [METHOD], ABOUT)


def _leak_finding(context: Context, duplicates: pd.DataFrame, leaks: pd.DataFrame) -> str:
    study, samples, noun = context.study, context.samples, context.noun
    # An external model did not learn from these splits, so they say nothing of its leakage.
    sentences = [] if study.external else ["No group or duplicate crosses the splits."]
    if len(leaks):
        leaking = count(leaks["sample_id"].nunique(), f"validation or test {noun}")
        sentences = [f"Earlier splits give away {leaking}."]
    for model in study.external:
        reasons = context.reasons("leakage", model=model.name)
        unknown = "Leakage was not checked: the model's training data was not given."
        sentences.append(f"For “{model.name}”: {reasons[0] if reasons else unknown}")
    if len(duplicates):
        exact, near = ((duplicates["kind"] == kind).sum() for kind in ("exact", "near"))
        sentences.append(
            f"There are {count(exact, 'exact duplicate')} and {count(near, 'near pair')}."
        )
        if clashes := (samples["label"].groupby(copies(samples, duplicates)).nunique() > 1).sum():
            sentences.append(f"Copies disagree on the label in {count(clashes, 'case')}.")
    if ungrouped := context.cohort.patients.isna().sum():
        owner = "patient or lesion" if noun == "image" else "author or thread"
        sentences.append(
            f"No {owner} is named for {count(ungrouped, noun)}, so other {noun}s of "
            "the same one are not known as such."
        )
    return " ".join(sentences)


def _leak_table(leaks: pd.DataFrame) -> Table:
    pairs = [("val", "train"), ("test", "train"), ("test", "val")]
    rows = []
    for kind, what in KINDS.items():
        sizes = (len(where(leaks, kind=kind, split=own, other_split=other)) for own, other in pairs)
        rows.append([f"Samples with {what}", *(f"{size:,}" for size in sizes)])
    header = ["", *(f"of {split}, in {other}" for split, other in pairs)]
    return Table("Samples that an earlier split gives away. All should be 0.", header, rows)


def _pairs(context: Context, duplicates: pd.DataFrame, leaks: pd.DataFrame) -> Gallery:
    leaked = leaks.loc[leaks["kind"] != "group", "sample_id"]
    crossing = duplicates["sample_id"].isin(leaked) | duplicates["other_id"].isin(leaked)
    shown = duplicates[crossing] if crossing.any() else duplicates
    hidden = context.samples["sample_id"][~context.cohort.is_showable]
    shown = shown[~(shown["sample_id"].isin(hidden) | shown["other_id"].isin(hidden))]
    shown = shown.iloc[:: max(1, len(shown) // 8)].head(8)
    ids = pd.Index(context.samples["sample_id"])
    rows = [
        (label, context.images[ids.get_indexer(shown[name])])
        for label, name in (("Image", "sample_id"), ("Its duplicate", "other_id"))
    ]
    return gallery(rows, "Duplicates, from the most to the least alike.", is_screened=True)


def _association_finding(associations: pd.DataFrame) -> str:
    notable = associations[(associations["low"] > 0) & (associations["value"] >= SMALL_ASSOCIATION)]
    if notable.empty:
        return (
            "No attribute is shown to be associated with the label by a Cramér's V of "
            f"{SMALL_ASSOCIATION} or more."
        )
    listed = "; ".join(f"{row['attribute']}, {estimate(row)}" for _, row in notable.iterrows())
    return f"These attributes are associated with the label, by Cramér's V: {listed}."


def _association_table(associations: pd.DataFrame, summary: pd.DataFrame) -> Table:
    classes = summary["class_name"].dropna().unique().tolist()
    classes = classes[1:] if len(classes) == 2 else classes[:MOST_CLASS_COLUMNS]
    rows = []
    for _, association in associations.iterrows():
        rows.append([association["attribute"], estimate(association), "", "", *[""] * len(classes)])
        shares = where(summary, metric="share", attribute=association["attribute"])
        for number, (level, level_shares) in enumerate(shares.groupby("level", sort=False)):
            cells = [estimate(one(level_shares, class_name=name), PERCENT) for name in classes]
            start = ["", ""] if number else rows.pop()[:2]
            rows.append([*start, level, f"{level_shares['n'].iloc[0]:,}", *cells])
    header = ["Attribute", "Cramér's V", "Value", "Samples", *classes]
    return Table("The share of each class at each value, among labelled samples.", header, rows)
