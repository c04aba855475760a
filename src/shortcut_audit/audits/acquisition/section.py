"""Shows how much of each model's AUC is earned, and the cases that contradict the shortcut."""

from collections.abc import Iterable, Iterator

import pandas as pd

from shortcut_audit.audits.acquisition.audit import AcquisitionAudit
from shortcut_audit.audits.acquisition.results import METRICS, Adjusted, Results
from shortcut_audit.audits.outcomes import of_outcome, outcome_name
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Gallery, Heading, Section, Table
from shortcut_audit.core.pictures import image_uri
from shortcut_audit.core.wording import PERCENT, PLAIN, estimate, in_points, number, one
from shortcut_audit.data.discovered import ACQUISITION, LOOKS

# This many tasks of a model get pictures.
PICTURED = 3
# This many images fill a row of the report.
IMAGES_PER_ROW = 6
METHOD = (
    "The disease cannot be seen at an image's border or in its file. The test images are divided "
    "into the two looks that show at the border and go most with the label, such as two hospitals. "
    "An adjusted figure compares positives and negatives within a look, and counts a look by how "
    "many such pairs it has. A lesion that reaches the border, or a crop that follows the finding, "
    "can make a look too, so look at the pictures."
)
# Each kind of case: whether it is positive, and whether it has look A.
CASES = {
    "Positives with look A": (True, True),
    "Negatives with look A": (False, True),
    "Positives with look B": (True, False),
    "Negatives with look B": (False, False),
}
SIDES = "positive", "negative"
CAPTION = (
    "These are the most typical of each look. Look A is the one that more of the positives have. "
    "Negatives with look A and positives with look B contradict the shortcut, and only they can "
    "show that the model sees the disease."
)


def section(audit: AcquisitionAudit, context: Context, results: Results) -> Section:
    briefs, blocks = list[str](), list[Block]()
    for model, found in results.items():
        leading = found.findings.sort_values("verdict", kind="stable").head(PICTURED)
        for _, finding in leading.iterrows():
            task = f"{finding['task']}: " if pd.notna(finding["task"]) else ""
            about = dict(finding[["model", "check", "task"]])
            briefs.append(f"In “{model}”: {task}{finding['reason']}")
            blocks.append(Heading(f"“{model}”: the looks of {outcome_name(finding)}", about))
            blocks += [_gallery(context, _cases(found, finding), CAPTION), _counts(found, finding)]
        if len(found.divisions):
            blocks += [Heading(f"“{model}”: plain and adjusted"), _adjusted(found)]
        briefs += [f"Not examined: {what}" for what in found.unexamined["what"].unique()]
    title = "How much of the AUC is earned"
    return Section(ACQUISITION, title, briefs, blocks, [METHOD], {"check": ACQUISITION})


def picture(
    audit: AcquisitionAudit, context: Context, results: Results, finding: pd.Series
) -> Gallery | None:
    """Shows both looks of the class in which the model follows them most."""
    if finding["check"] != ACQUISITION:
        return None
    cases = dict(_cases(results[finding["model"]], finding))
    pairs = {side: [cases[f"{side.title()}s with look {n}"] for n in "AB"] for side in SIDES}
    gaps = {side: a["flagged"].mean() - b["flagged"].mean() for side, (a, b) in pairs.items()}
    side = pd.Series(gaps).abs().fillna(-1).idxmax()
    labels = [
        f"{look}: the model flags {own['flagged'].mean():.0%} of {len(own):,}"
        for look, own in zip(LOOKS.values(), pairs[side], strict=True)
    ]
    caption = (
        f"Typical cases, labelled {side}. A look may come from a scanner or from its patients."
    )
    return _gallery(context, zip(labels, pairs[side], strict=True), caption)


def _cases(found: Adjusted, finding: pd.Series) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yields the images of each kind, with the most typical of their look first."""
    looks = of_outcome(found.looks, finding)
    for kind, (is_positive, has_look) in CASES.items():
        rows = looks[(looks["positive"] == is_positive) & ((looks["chance"] > 0.5) == has_look)]
        yield kind, rows.sort_values("evidence", ascending=not has_look)


def _gallery(context: Context, kinds: Iterable[tuple[str, pd.DataFrame]], caption: str) -> Gallery:
    strips, notes = [], []
    for kind, cases in kinds:
        cases = cases.assign(row=context.cohort.rows_of(cases))
        cases = cases[context.cohort.is_showable[cases["row"]]]
        cases = cases[~context.cohort.groups.iloc[cases["row"]].duplicated().to_numpy()]
        if len(shown := cases.head(IMAGES_PER_ROW)):
            strips.append((kind, [image_uri(context.images[row]) for row in shown["row"]]))
            notes.append(["flagged" if flag else "not flagged" for flag in shown["flagged"]])
    return Gallery(caption, strips, notes, is_screened=True)


def _counts(found: Adjusted, finding: pd.Series) -> Table:
    rows = [
        [kind, f"{len(cases):,}", number(cases["flagged"].mean(), PERCENT) if len(cases) else ""]
        for kind, cases in _cases(found, finding)
    ]
    caption = "A model that ignores the look flags both looks of a class alike."
    return Table(caption, ["", "Images", "Flagged by the model"], rows)


def _adjusted(found: Adjusted) -> Table:
    rows = []
    for _, division in found.divisions.iterrows():
        summary, cells = of_outcome(found.summary, division), [outcome_name(division)]
        for metric in METRICS:
            style, adjusted = PLAIN if metric == "auc" else PERCENT, f"adjusted_{metric}"
            cells += [number(division[metric], style), _cell(summary, adjusted, style)]
        difference = in_points(one(summary, metric="look_difference"))
        rows.append([*cells, difference, _cell(summary, "border_auc", PLAIN)])
    header = ["", "AUC", "Adjusted", "Sensitivity", "Adjusted", "Specificity", "Adjusted"]
    caption = (
        "Each figure on all test images, and then among those that were taken alike. The last is "
        "how well the image's edge alone predicts the label."
    )
    return Table(caption, [*header, "More flagged with look A (points)", "AUC of the edge"], rows)


def _cell(summary: pd.DataFrame, metric: str, style: str) -> str:
    row = one(summary, metric=metric)
    return estimate(row, style) if pd.notna(row["value"]) else "too few cases"


SECTIONS = Sections(section, picture=picture)
