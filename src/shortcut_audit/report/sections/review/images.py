"""The images behind the review's findings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.redrawn import usable_pairs
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.wording import PERCENT, number, where
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.report.blocks import Block, Caution, Gallery, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.examples import IMAGES_PER_ROW
from shortcut_audit.report.pictures import difference, gallery
from shortcut_audit.report.sections.review.view import Files

GAIN, MOST_CLASSES = 4, 7


def card_pictures(context: Context, files: Files, finding: pd.Series) -> list[tuple[str, str]]:
    """One image without and with the edit that a finding rests on."""
    if finding["check"] == "reliance" and pd.notna(finding["level"]):
        pair = finding[["reference", "level"]].tolist()
        images = np.concatenate(files.redrawn(context, finding["subject"], pair, 1))
        words = [f"{finding['subject']} {pair[0]}", f"redrawn as {pair[1]}"]
    elif finding["check"] in ("marker", "perturbation"):
        images = files.example(finding["model"], finding["test"])
        words = ["as it is", "marked" if finding["check"] == "marker" else finding["test"]]
    else:
        return []
    return list(zip(gallery([("", images)], "").rows[0][1], words, strict=False))


def redrawn_blocks(context: Context, files: Files) -> Iterator[Block]:
    edits = where(context.result.findings, check="redrawn").drop_duplicates("reason")
    for name in context.study.redrawn:
        for _, found in where(edits, subject=name).iterrows():
            yield (Text if found["verdict"] == "pass" else Caution)(found["reason"])
        if len(checks := where(files.checks, attribute=name)):
            first = tuple(checks[["reference", "level"]].iloc[0])
            pair = min(usable_pairs(checks, name), default=first)
            before, after = files.redrawn(context, name, pair, IMAGES_PER_ROW)
            strips = [(f"{name} {pair[0]}", before), (f"As {pair[1]}", after)]
            strips.append(("Difference", difference(after, before, GAIN)))
            yield gallery(strips, f"Random test images. Differences are {GAIN} times enlarged.")


def failures(context: Context, model: str, files: Files) -> Iterator[Gallery]:
    tested, classes = labelled(context.samples, "test"), class_names(context.samples)
    probabilities, labels = files.probabilities(model, tested), labels_of(tested)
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
        paths = ("\n" + own["path"]) if context.study.review.show_paths else [""] * len(own)
        told = zip(own["said"], own["sure"], paths, strict=True)
        notes.append(
            [f"{classes[name]} {number(sure, PERCENT)}{path}" for name, sure, path in told]
        )
    if strips:
        caption = (
            "Its most confident mistakes, with what it says. Some may be faults of the labels."
        )
        yield replace(gallery(strips, caption), notes=notes)
