"""Shows each model's candidates, so that a person can name them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.discovery.audit import DiscoveryAudit
from shortcut_audit.audits.discovery.criteria import (
    HIDDEN,
    MOST_LABEL_SHARE,
    Assessment,
    assessments,
)
from shortcut_audit.audits.discovery.results import (
    EDITED,
    OBSERVED,
    SIDES,
    UNCONFIRMED,
    Discoveries,
    Results,
)
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Details, Gallery, Heading, Section, Table, Text
from shortcut_audit.core.pictures import gallery
from shortcut_audit.core.wording import PERCENT, in_points, number, one, where
from shortcut_audit.data.discovered import ACQUISITION

METHOD = (
    "Half of the patients are searched for sets of images that stand apart and that the model "
    "scores differently, and the other half confirms them. A factor's effect is how much more "
    "often the model predicts the class with it: under an edit, or else between real images of one "
    "class. A factor that does not go with the diagnosis is a shortcut. One that does may be a "
    "sign of the disease, or a shortcut that these very images share. It then fails only if it "
    "shows at the image's edge, lies outside the masks or divides the images into sources, so look "
    "at the others."
)
ANSWERS = Table(
    "Within each class, compare the images that show a factor most with those that show it least.",
    ["If they differ in", "Then"],
    [
        [
            "How they were taken: a scanner's look, a colour cast, a marker, a ruler, a crop",
            "It is a shortcut. Do not release the model: repair it, or retrain it with that factor "
            "in every class alike.",
        ],
        [
            "Who the patients are, such as children and adults",
            "It is a shortcut too, if the model fails one of them. Treat it alike, and give the "
            "next audit that column.",
        ],
        [
            "A sign of the disease",
            "Declare that in the case browser, save the notes, and give them to the next audit.",
        ],
        ["Nothing that you can see", "Test the model on images from another hospital."],
    ],
)
EDITS = {"pasted": "by pasting from other images", "restyled": "as tone, shading and texture"}
ENDS = {"high": "most", "low": "least"}
EVIDENCE = {EDITED: "under an edit", OBSERVED: "in real images", UNCONFIRMED: "not confirmed"}


def section(audit: DiscoveryAudit, context: Context, results: Results) -> Section:
    findings, briefs = where(context.result.findings, check=HIDDEN.name), []
    blocks: list[Block] = [ANSWERS] if any(own.examples for own in results.values()) else []
    for model, found in results.items():
        own = where(findings, model=model)
        briefs += [f"In “{model}”: {reason}" for reason in own.drop_duplicates("cause")["reason"]]
        cases = assessments(found, audit.study.limits, audit.settings.disease)
        if cases:
            blocks += [Heading(f"“{model}”: factors"), _table(cases)]
        for case in cases:
            parts = list(_candidate(case))
            is_named = case.finding() or case.is_left_to_a_person
            blocks += parts if is_named else [Details(f"{case.name}, which is no finding", parts)]
    about = {"check": HIDDEN.name}
    return Section("discovery", "Hidden shortcuts", briefs, blocks, [METHOD], about)


def picture(
    audit: DiscoveryAudit, context: Context, results: Results, finding: pd.Series
) -> Gallery | None:
    """Shows both ends of the finding's candidate, in the first class that has both."""
    if finding["check"] != HIDDEN.name or pd.isna(name := finding["subject"]):
        return None
    found = results[finding["model"]]
    row = one(found.candidates, candidate=name)
    ends = max((_ends(row, found, side) for side in (*SIDES, "")), key=len)
    return gallery(ends, _caption(row), is_screened=True)


def _table(cases: list[Assessment]) -> Table:
    rows, caption = list(map(_cells, cases)), "The factors, with the likeliest shortcuts first."
    return Table(caption, list(rows[0]), [list(row.values()) for row in rows])


def _cells(case: Assessment) -> dict[str, str]:
    row, effect, finding = case.row, case.effect, case.finding()
    is_observed = row["evidence"] == EDITED and effect.metric == "difference"
    estimates = where(case.found.summary, candidate=case.name)
    return {
        "Factor": case.name,
        "Its images show": row["description"],
        "Share of all": number(row["share"], PERCENT),
        "Class": ": ".join(row[["task", "class_name"]].dropna()),
        "Predicted more often by (points)": in_points(one(estimates, metric=effect.metric)),
        "Measured": EVIDENCE[OBSERVED if is_observed else row["evidence"]],
        "Goes with the diagnosis": _follows_label(one(estimates, metric="label_share")),
        "Verdict": finding.verdict if finding else "",
    }


def _follows_label(share: pd.Series) -> str:
    if share["low"] > MOST_LABEL_SHARE:
        return "yes"
    return "no" if share["high"] < MOST_LABEL_SHARE else "unclear"


def _candidate(case: Assessment) -> Iterator[Block]:
    row, name, examples = case.row, case.name, case.found.examples
    about = {"model": row["model"], "check": HIDDEN.name, "subject": name}
    yield Heading(f"“{row['model']}”, {name}: {row['description']}", about)
    known = row["goes_with"] if pd.notna(row["goes_with"]) else "no known attribute"
    notes = [f"These images go with {known}."]
    other = "with one look" if row["overlaps"] == ACQUISITION else f"of {row['overlaps']}"
    notes += [f"They overlap the images {other}."] if pd.notna(row["overlaps"]) else []
    notes += ["The held-out patients did not confirm it."] if row["evidence"] == UNCONFIRMED else []
    yield Text(" ".join(notes))
    ends = [end for side in (*SIDES, "") for end in _ends(row, case.found, side)]
    yield gallery(ends, _caption(row), is_screened=True)
    if f"{name}-after" in examples:
        strips = [("Unedited", examples[f"{name}-before"]), ("Edited", examples[f"{name}-after"])]
        yield gallery(strips, f"{case.under_the_edit} That is done {EDITS[row['edit']]}.")
    if f"{name}-mean" in examples:
        caption = "The mean of its images less that of the others, amplified four times."
        yield gallery([("Mean difference", examples[f"{name}-mean"])], caption)
    if pd.notna(key := row.get("key")):
        yield Details("Its key, with which `discovery.names` finds it again", [Text(key)])


def _ends(row: pd.Series, found: Discoveries, side: str) -> list[tuple[str, NDArray[np.uint8]]]:
    """Stored results may have their ends without a side."""
    what = "Images that show it"
    if side:
        kind = "positive" if row["class_name"] in ("1", "True") else f"“{row['class_name']}”"
        what = f"Labelled {kind}" if side == SIDES[1] else f"Not labelled {kind}"
        what += ", and showing it"
    keys = {word: f"{row['candidate']}-{end}-{side}".rstrip("-") for end, word in ENDS.items()}
    return [
        (f"{what} {word}", found.examples[key])
        for word, key in keys.items()
        if key in found.examples
    ]


def _caption(row: pd.Series) -> str:
    marked = " A square marks its place." if row.get("is_local") else ""
    return f"The factor is: {row['description']}.{marked}"


SECTIONS = Sections(section, picture=picture)
