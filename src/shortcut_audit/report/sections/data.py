"""What the study's samples are, and what became of the input rows."""

import pandas as pd

from shortcut_audit.audits.examples import shown
from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.blocks import Block, Heading, Section, Table
from shortcut_audit.core.wording import count, where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import DOMAIN
from shortcut_audit.data.config.shifts import source_of, target_of
from shortcut_audit.data.description import DataDescription
from shortcut_audit.data.samples import (
    class_names,
    examples_of,
    for_task,
    in_source,
    in_target,
    task_names,
    tested,
)
from shortcut_audit.data.splits import SPLITS

ABOUT = {"check": ("split", "unmatched_setting", "unreadable", "grey_scale")}
MOST_CLASSES_SHOWN = 8
MOST_LABELS_SHOWN = 20
# A rarer label may be free text with a patient's name.
FEWEST_SHOWN = 5
OTHER_USES = {
    "train": "Set aside for training",
    "val": "Set aside for validation",
    "unused": "Not used",
}


def data_section(context: Context, description: DataDescription) -> Section:
    samples, excluded = context.samples, description.excluded
    noun = "synthetic image" if context.synthetic else context.noun
    kinds = " (patients or lesions)" if context.noun == "image" else ""
    finding = (
        f"The study has {count(len(samples), noun)} from "
        f"{count(context.cohort.groups.nunique(), 'group')}{kinds}, and left out "
        f"{count(len(excluded), 'input row') if len(excluded) else 'no input row'}."
    )
    blocks: list[Block] = [
        *([_examples(context)] if len(context.images) or context.study.dataset.is_text else []),
        Heading("The flow of cases"),
        _flow(context.cohort, excluded),
        Heading("Labels"),
        _tasks(samples) if task_names(samples) else _labels(description.labels),
        Heading("Cohort"),
        _cohort(context),
    ]
    return Section("data", "Data", [finding], blocks, about=ABOUT)


def _flow(cohort: Cohort, excluded: pd.DataFrame) -> Table:
    samples, analysed = cohort.samples, tested(cohort.by_unit.samples)
    splits, labelled = samples["split"].value_counts(), len(tested(samples))
    losses = {f"Left out: {why}": n for why, n in excluded["reason"].value_counts().items()}
    losses |= {OTHER_USES.get(split, split): n for split, n in splits.items() if split != "test"}
    losses["Test cases without a label"] = splits.get("test", 0) - labelled
    losses["Counted with another image of their unit"] = labelled - len(analysed)
    remaining = len(samples) + len(excluded)
    rows = [["Input rows", "", f"{remaining:,}"]]
    for reason, size in losses.items():
        remaining -= size
        rows += [[reason, f"{size:,}", f"{remaining:,}"]] if size else []
    patients = count(cohort.groups[analysed.index].nunique(), "independent group")
    rows.append([f"Analysed, from {patients}", "", f"{len(analysed):,}"])
    caption = "Each row counts under the first reason that applies."
    if len(excluded):
        caption += " excluded.parquet lists those that were left out."
    return Table(caption, ["", "Rows", "Remaining"], rows)


def _labels(labels: pd.DataFrame) -> Table:
    """Tabulates the labels. Rare ones are hidden: they may be free text with a patient's name."""
    rare = labels.groupby(["part", "value"])["rows"].transform("sum") < FEWEST_SHOWN
    named = labels["value"].mask(rare & (labels["value"] != labels["outcome"]), "(rare labels)")
    labels = labels.assign(value=named).groupby(["part", "value", "outcome"], as_index=False).sum()
    rows = []
    for part, part_labels in labels.groupby("part"):
        totals = part_labels.groupby("value")["rows"].sum().nlargest(MOST_LABELS_SHOWN)
        for value, total in totals.items():
            outcomes = where(part_labels, value=value)[["outcome", "rows"]].to_numpy()
            became = "; ".join(f"{to} ({n:,})" if len(outcomes) > 1 else to for to, n in outcomes)
            label = value or "(blank)"
            rows.append([f"{part}: {label}" if part else label, f"{total:,}", became])
    caption = (
        "The commonest labels as the table writes them, after filters and before decoding. A row "
        "with several labels counts for each. A study has them all in checks/labels.parquet."
    )
    return Table(caption, ["Label", "Rows", "Became"], rows)


def _tasks(samples: pd.DataFrame) -> Table:
    rows = []
    for task in task_names(samples):
        labels = for_task(samples, task)["label"]
        rows.append([task, *(f"{n.sum():,}" for n in (labels == 1, labels == 0, labels.isna()))])
    return Table("The labels of each task.", ["Task", "Positive", "Negative", "Unknown"], rows)


def _cohort(context: Context) -> Table:
    samples = context.samples
    domains = {"All": samples}
    if DOMAIN in samples and samples[DOMAIN].nunique() <= MOST_LABELS_SHOWN:
        domains |= {f"{DOMAIN} {name}": part for name, part in samples.groupby(DOMAIN)}
    for shift in context.study.shifts:
        domains[source_of(shift)] = samples[in_source(samples, shift)]
        domains[target_of(shift)] = samples[in_target(samples, shift)]
    classes = [] if task_names(samples) else context.cohort.outputs[:MOST_CLASSES_SHOWN]
    rows, splits = [], ["test"] if context.study.dataset.split.all_test else list(SPLITS)
    for domain, members in domains.items():
        for split in splits:
            part = members[members["split"] == split]
            sizes = [(part["class_name"] == label).sum() for label in classes]
            shares = [f"{size:,} ({size / len(part):.0%})" if len(part) else "0" for size in sizes]
            numbers = f"{len(part):,}", f"{context.cohort.groups[part.index].nunique():,}"
            rows.append([domain if split == splits[0] else "", split, *numbers, *shares])
    header = ["Domain", "Split", f"{context.noun.title()}s", "Groups", *classes]
    return Table("The samples by domain and split.", header, rows)


def _examples(context: Context) -> Block:
    samples = context.samples
    parts = [(name, samples["class_name"] == name) for name in class_names(samples)]
    tasks = [(task, for_task(samples, task)["class_name"] == "1") for task in task_names(samples)]
    parts = (tasks or parts)[:MOST_CLASSES_SHOWN]
    if DOMAIN in samples:
        names = samples[DOMAIN].value_counts().index[:MOST_CLASSES_SHOWN]
        parts += [(f"{DOMAIN} {name}", samples[DOMAIN] == name) for name in names]
    rows = [(name, examples_of(samples[part])) for name, part in parts]
    return shown(context, rows, f"Random {context.noun}s, as the models receive them.")
