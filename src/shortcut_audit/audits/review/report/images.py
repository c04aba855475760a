"""The images behind the review's findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.context import Context
from shortcut_audit.audits.examples import IMAGES_PER_ROW
from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.counterfactuals import drawn_levels, drawn_name, usable_pairs
from shortcut_audit.audits.review.results import Results
from shortcut_audit.core.blocks import Block, Caution, Gallery, Text
from shortcut_audit.core.folders import Arrays
from shortcut_audit.core.pictures import difference, gallery
from shortcut_audit.core.predictions import CLEAN, probabilities_in
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.wording import PERCENT, number, where
from shortcut_audit.data.samples import class_names, labelled, labels_of

GAIN, MOST_CLASSES = 4, 7


def captioned(
    images: Sequence[NDArray[np.uint8]], captions: Sequence[str]
) -> list[tuple[str, str]]:
    """Data URIs, each with the words below it."""
    return list(zip(gallery([("", np.concatenate(images))], "").rows[0][1], captions, strict=False))


def edit_pictures(examples: Arrays, finding: pd.Series) -> list[tuple[str, str]]:
    """One image without and with the marker or the edit that a finding rests on."""
    if (test := finding["test"]) not in examples:
        return []
    caption = {"marker": "marked", "custom_edit": "edited"}.get(finding["check"], test)
    return captioned([examples[CLEAN], examples[test]], ["as it is", caption])


def counterfactual_pairs(
    audit: ReviewAudit,
    context: Context,
    results: Results,
    name: str,
    pair: Sequence[str],
    count: int,
) -> list[NDArray[np.uint8]]:
    """Random test images of the first level, drawn at each of the two."""
    levels, fold = (
        drawn_levels(context.samples, audit.redrawn[name]).categories,
        results.folds[name],
    )
    rows = fold.tables["rows"]
    shown = where(rows, level=pair[0]).sort_values("sample_id").index[:count]
    names = (drawn_name(levels.get_loc(level)) for level in pair)
    return [fold.images[drawn][rows[drawn].cumsum()[shown] - 1] for drawn in names]


def redrawn_blocks(audit: ReviewAudit, context: Context, results: Results) -> Iterator[Block]:
    edits = where(context.result.findings, check="redrawn").drop_duplicates("reason")
    for name in audit.redrawn:
        for _, found in where(edits, subject=name).iterrows():
            yield (Text if found["verdict"] == "pass" else Caution)(found["reason"])
        if len(checks := where(results.checks, attribute=name)):
            first = tuple(checks[["reference", "level"]].iloc[0])
            pair = min(usable_pairs(checks, name), default=first)
            before, after = counterfactual_pairs(
                audit, context, results, name, pair, IMAGES_PER_ROW
            )
            strips = [(f"{name} {pair[0]}", before), (f"As {pair[1]}", after)]
            strips.append(("Difference", difference(after, before, GAIN)))
            yield gallery(strips, f"Random test images. Differences are {GAIN} times enlarged.")


def failures(context: Context, model: str, results: Results, show_paths: bool) -> Iterator[Gallery]:
    tested, classes = labelled(context.samples, "test"), class_names(context.samples)
    probabilities, labels = probabilities_in(results.predictions[model], tested), labels_of(tested)
    said = Task(tuple(classes), context.threshold(model)).decide(probabilities)
    wrong = tested[["label", "path"]].assign(
        said=said, sure=probabilities[np.arange(len(said)), said]
    )
    wrong = wrong[said != labels].sort_values("sure", ascending=False, kind="stable")
    strips, notes = [], []
    for label, own in list(wrong.groupby("label").head(IMAGES_PER_ROW).groupby("label"))[
        :MOST_CLASSES
    ]:
        strips.append((f"Labelled {classes[label]}", context.images[own.index]))
        paths = ("\n" + own["path"]) if show_paths else [""] * len(own)
        told = zip(own["said"], own["sure"], paths, strict=True)
        notes.append(
            [f"{classes[name]} {number(sure, PERCENT)}{path}" for name, sure, path in told]
        )
    if strips:
        caption = (
            "Its most confident mistakes, with what it says. Some may be faults of the labels."
        )
        yield replace(gallery(strips, caption), notes=notes)
