"""One chain of evidence for each attribute, and the checks of its redrawn images."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.review.redrawn import trusted_pairs
from shortcut_audit.audits.review.scores import EDITED
from shortcut_audit.report.blocks import Block, Caution, Table, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.examples import IMAGES_PER_ROW
from shortcut_audit.report.pictures import difference, gallery
from shortcut_audit.report.sections.review.view import Files
from shortcut_audit.report.wording import SIGNED, estimate, one, where

METHOD = (
    "A shortcut needs four links. The attribute is tied to the label (Cramér's V). The model "
    "encodes it, so that a probe can read it within each class (AUC; 0.5 is chance). Changing it "
    "moves the decision (reliance: the mean change in TPR and FPR). And that costs accuracy on the "
    "real images whose attribute points away from their label. Encoding alone is not reliance. "
    "Where no generator passed its checks, reliance compares real images of one class, adjusted "
    "for the other attributes, and is open to confounding by case mix."
)
GAIN = 4


def chain_blocks(
    model: str, findings: pd.DataFrame, ties: pd.DataFrame, files: Files
) -> Iterator[Block]:
    rows = []
    for _, found in where(findings, check="reliance").iterrows():
        name, own = found["subject"], files.rows(model, attribute=found["subject"])
        probe, reliance = one(own, metric="encoding"), found["reason"]
        if pd.notna(found["value"]):
            how = "redrawn" if found["basis"] == EDITED else "real images"
            reliance = f"{estimate(found, SIGNED)}, {found['reference']} to {found['level']}, {how}"
        if found["basis"] == EDITED:
            pair = found[["reference", "level", "class_name"]].to_dict()
            reliance += (
                f"; in real images {estimate(one(own, metric='observed_reliance', **pair), SIGNED)}"
            )
        rows.append(
            [
                name,
                estimate(one(ties, attribute=name, metric="cramers_v")),
                estimate(probe) + ", in its scores" * (probe["basis"] == "scores"),
                reliance,
                estimate(one(own, metric="conflict_cost"), SIGNED),
            ]
        )
    if rows:
        header = ["Attribute", "Tied to the label", "Encoded", "Reliance", "Accuracy lost"]
        yield Table("Of several levels, reliance is that of the worst pair.", header, rows)


def redrawn_blocks(context: Context, files: Files) -> Iterator[Block]:
    for name in context.study.redrawn:
        checks, trusted = where(files.checks, attribute=name), trusted_pairs(files.checks, name)
        if checks.empty:
            yield Caution(f"{name} was not redrawn: too few of its levels have enough images.")
            continue
        for doubt, own in checks.dropna(subset="doubt").groupby("doubt"):
            pairs = "; ".join(own["reference"] + " and " + own["level"])
            yield Caution(f"The redrawn images of {name} are not used for {pairs}: {doubt}.")
        if trusted:
            pairs = "; ".join(" and ".join(pair) for pair in sorted(trusted))
            yield Text(f"The redrawn images of {name} passed their checks for {pairs}.")
        pair = min(trusted, default=tuple(checks[["reference", "level"]].iloc[0]))
        before, after = files.redrawn(context.samples, name, pair, IMAGES_PER_ROW)
        strips = [(f"{name} {pair[0]}", before), (f"As {pair[1]}", after)]
        strips.append(("Difference", difference(after, before, GAIN)))
        yield gallery(strips, f"Random test images. Differences are {GAIN} times enlarged.")
