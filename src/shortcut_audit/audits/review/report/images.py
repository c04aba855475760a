"""The images behind the review's findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.examples import IMAGES_PER_ROW
from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.review.cases import shown_scores, task_cases
from shortcut_audit.audits.review.counterfactuals import usable_pairs
from shortcut_audit.audits.review.results import Fold, ModelReview
from shortcut_audit.core.blocks import Block, Caution, Gallery, Text
from shortcut_audit.core.links import levels_of
from shortcut_audit.core.metrics import Mask
from shortcut_audit.core.pictures import difference, gallery
from shortcut_audit.core.predictions import CLEAN, scores_in
from shortcut_audit.core.wording import where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import group_name
from shortcut_audit.data.levels import as_text
from shortcut_audit.edits.words import edit_words
from shortcut_audit.models.classifier import Classifier

# Differences are faint, so they are shown amplified.
DIFFERENCE_GAIN = 4
MOST_CLASSES_SHOWN = 7
# This many images fill a row of a finding's picture.
CARD_IMAGES = 6


def example_pairs(fold: Fold, pair: Sequence[str], count: int) -> list[NDArray[np.uint8]]:
    """Random test images of the pair's first level, generated at each of its two levels."""
    rows = fold.tables["rows"]
    shown = where(rows, level=pair[0]).sort_values("sample_id").index[:count]
    stems = fold.tables["levels"].set_index("level")["file"][list(pair)]
    return [fold.images[stem][rows[stem].cumsum()[shown] - 1] for stem in stems]


def counterfactual_blocks(context: Context, review: ModelReview) -> Iterator[Block]:
    findings = where(context.result.findings, check="redrawn").drop_duplicates("reason")
    for name in review.folds:
        for _, finding in where(findings, subject=name).iterrows():
            yield (Text if finding["verdict"] == "pass" else Caution)(finding["reason"])
        if len(checks := where(review.checks, attribute=name)):
            first = tuple(checks[["reference", "level"]].iloc[0])
            pair = min(usable_pairs(checks, name), default=first)
            before, after = example_pairs(review.folds[name], pair, IMAGES_PER_ROW)
            strips = [(f"{name} {pair[0]}", before), (f"As {pair[1]}", after)]
            strips.append(("Difference", difference(after, before, DIFFERENCE_GAIN)))
            yield gallery(
                strips, f"Random test images. Differences are amplified {DIFFERENCE_GAIN} times."
            )


def edit_picture(context: Context, review: ModelReview, finding: pd.Series) -> Gallery | None:
    """Shows cases whose decision an edit changes, or else one image under it."""
    test, pictured = finding["test"], review.pictures
    strips = ["As they are", f"With {edit_words(test)}"]
    rows = pictured.rows.reindex(columns=["row", "edit", "task"]) if pictured else pd.DataFrame()
    if pictured and len(rows := where(rows, edit=test, **finding[["task"]].dropna())):
        rows = rows[context.cohort.is_showable[rows["row"]]].head(CARD_IMAGES)
        both = context.images[rows["row"].to_numpy()], pictured.images[rows.index]
        caption = "The edit changes the model's decision on each of these."
        return gallery(zip(strips, both, strict=True), caption, is_screened=True)
    if test not in review.examples:
        return None
    both = review.examples[CLEAN], review.examples[test]
    return gallery(zip(strips, both, strict=True), "An example.")


def group_picture(context: Context, review: ModelReview, finding: pd.Series) -> Gallery:
    """Shows a group's surest mistakes, above cases of their class that the model gets right."""
    table = _showable(context, review, finding["model"], finding["task"])
    levels, is_member = levels_of(finding), np.ones(len(context.samples), bool)
    for name, level in levels.items():
        is_member &= _has_level(context.cohort.by_unit, name, level)
    inside, is_wrong = is_member[table.index], table["class_name"] != table["predicted"]
    wrong, metric = table[inside & is_wrong], str(finding["metric"])
    if pd.notna(name := finding["class_name"]):
        is_missed = metric.startswith("sensitivity") or (
            not metric.startswith("specificity") and finding["value"] < 0
        )
        wrong = wrong[wrong["class_name" if is_missed else "predicted"] == name]
    label = wrong["class_name"].mode().head(1)
    right = table[~is_wrong & table["class_name"].isin(label) & (~inside | (not levels))]
    group = ", ".join(group_name(*own) for own in levels.items())
    strips = [
        (f"Mistakes: {group}" if levels else "Mistakes", wrong[wrong["class_name"].isin(label)]),
        ("Right decisions elsewhere" if levels else "Right decisions", right),
    ]
    caption = "".join(
        f"All are labelled “{own}”. Below each is what the model says." for own in label
    )
    return _gallery(context, review, strips, CARD_IMAGES, caption)


def _has_level(cohort: Cohort, name: str, level: str) -> Mask:
    """A finding may name one of a quantity's finer bins, or a site that is pooled with others."""
    if name not in cohort.attributes:
        return np.zeros(len(cohort), bool)
    divisions = cohort.levels(name), *(own for _, own in cohort.finer_levels(name))
    values = next((own for own in divisions if level in own.categories), None)
    return np.asarray((as_text(cohort.attribute(name)) if values is None else values) == level)


def failures(context: Context, model: str, review: ModelReview) -> Gallery:
    wrong = _showable(context, review, model, None).query("class_name != predicted")
    strips = [(f"Labelled “{label}”", rows) for label, rows in wrong.groupby("class_name")]
    caption = "The model's most confident mistakes, with what it says. Some labels may be wrong."
    return _gallery(context, review, strips[:MOST_CLASSES_SHOWN], IMAGES_PER_ROW, caption)


def _showable(context: Context, review: ModelReview, model: str, name: str | None) -> pd.DataFrame:
    """Lists the labelled cases that may be shown, with the most confident first."""
    cohort, name = context.cohort, name if pd.notna(name) else None
    task = next(own for own in cohort.tasks if own.name == name)
    task = replace(task, threshold=context.threshold(model, name))
    scored = Classifier.from_files(model, cohort.samples, review.predictions)
    table = task_cases(cohort.by_unit, scored.by_unit(cohort).scores, task)
    table["confidence"] = scores_in(table)[np.arange(len(table)), table["decision"]]
    # A unit is shown by the image that decides it.
    table["shown"] = cohort.units.deciding(shown_scores(cohort.task_scores(scored.scores, task)))
    table = table.assign(group=cohort.groups).loc[cohort.by_unit.test_rows]
    table = table[cohort.is_showable[table["shown"]]].dropna(subset=["label", "score"])
    table = table.sort_values("confidence", ascending=False, kind="stable")
    return table.drop_duplicates(["group", "label", "decision"])


def _gallery(
    context: Context,
    review: ModelReview,
    strips: Sequence[tuple[str, pd.DataFrame]],
    count: int,
    caption: str,
) -> Gallery:
    """Shows the first cases of each strip. A volume is shown by the slice that matters most."""
    slices, images, notes = {}, [], []
    if context.study.dataset.volumes and (maps := review.pictures):
        listed = maps.rows.reindex(columns=["row", "edit"])
        slices = {row: maps.images[n] for n, row in listed["row"][listed["edit"].isna()].items()}
    for label, cases in strips:
        shown, words = cases["shown"].head(count), "“" + cases["predicted"].head(count) + "”"
        images.append((label, [slices.get(row, context.images[n]) for row, n in shown.items()]))
        if context.study.review.show_paths:
            words += "\n" + context.samples["path"][shown].set_axis(shown.index)
        notes.append(words.tolist())
    return replace(gallery(images, caption, is_screened=True), notes=notes)
