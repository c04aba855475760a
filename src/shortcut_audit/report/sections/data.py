"""What the study's samples are."""

import pandas as pd

from shortcut_audit.data.samples import class_names, examples_of, in_source, in_target
from shortcut_audit.data.splits import SPLITS
from shortcut_audit.report.blocks import Block, Section, Table
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import gallery
from shortcut_audit.report.wording import count, source_of, target_of

MOST_CLASSES_SHOWN = 8


def data_section(context: Context, excluded: pd.DataFrame) -> Section:
    samples = context.samples
    noun = "synthetic image" if context.synthetic else "image"
    finding = (
        f"The study has {count(len(samples), noun)} from "
        f"{count(samples['group_id'].nunique(), 'group')} (patients or lesions), and left out "
        f"{count(len(excluded), 'input row') if len(excluded) else 'no input row'}."
    )
    blocks: list[Block] = [_cohort(context), _examples(context)]
    if len(excluded):
        reasons = [[reason, f"{n:,}"] for reason, n in excluded["reason"].value_counts().items()]
        blocks.append(Table("Rows left out, as in excluded.parquet.", ["Reason", "Rows"], reasons))
    return Section("data", "Data", [finding], blocks)


def _cohort(context: Context) -> Table:
    samples = context.samples
    parts = {split: samples[samples["split"] == split] for split in SPLITS}
    for shift in context.study.shifts:
        parts[source_of(shift)] = samples[in_source(samples, shift)]
        parts[target_of(shift)] = samples[in_target(samples, shift)]
    classes = class_names(samples)[:MOST_CLASSES_SHOWN]
    rows = []
    for name, part in parts.items():
        sizes = [(part["class_name"] == label).sum() for label in classes]
        shares = [f"{size:,} ({size / max(len(part), 1):.0%})" for size in sizes]
        rows.append([name, f"{len(part):,}", f"{part['group_id'].nunique():,}", *shares])
    return Table("The samples by split and by domain.", ["", "Images", "Groups", *classes], rows)


def _examples(context: Context) -> Block:
    samples = context.samples
    rows = [
        (name, context.images[examples_of(samples[samples["class_name"] == name]).index])
        for name in class_names(samples)[:MOST_CLASSES_SHOWN]
    ]
    return gallery(rows, "Random images of each class, at the study's size.")
