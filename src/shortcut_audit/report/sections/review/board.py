"""The first screen: verdicts, the three findings that matter most, the gaps, and what to do."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shortcut_audit.audits.review.scores import EDITED
from shortcut_audit.audits.review.verdicts import VERDICTS
from shortcut_audit.report.blocks import Board, Card, Verdicts
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import COLOURS, gallery, plot
from shortcut_audit.report.sections.review.advice import next_steps, untested
from shortcut_audit.report.sections.review.view import Files
from shortcut_audit.report.wording import SIGNED, estimate, number

TITLES = {
    "auc": "Performance",
    "reliance": "Reliance on {}",
    "forecast": "Forecast for {}",
    "subgroup": "Subgroups by {}",
    "marker": "The marker {}",
    "perturbation": "Image quality",
}
OVERALL = {
    "fail": "should not go to another hospital as it is",
    "inconclusive": "fails no check, but some are inconclusive",
    "pass": "passes every check that was made",
}
CARDS = 3


def title_of(finding: pd.Series) -> str:
    return TITLES[finding["check"]].format(finding["subject"])


def ranked(findings: pd.DataFrame) -> pd.DataFrame:
    """By verdict. Within one, what was measured comes first, in the order of TITLES."""
    order = findings.assign(
        first=findings["verdict"].map(VERDICTS.index),
        second=findings["value"].isna(),
        third=findings["check"].map(list(TITLES).index),
        fourth=-findings["value"].abs(),
    )
    return findings.loc[order.sort_values(["first", "second", "third", "fourth"]).index]


def board_of(context: Context, findings: pd.DataFrame, files: Files | None) -> Board | None:
    if findings.empty:
        return None
    findings, several = ranked(findings), findings["model"].nunique() > 1
    verdicts = [
        Verdicts(
            worst := own["verdict"].iloc[0],
            f"The model {model} {OVERALL[worst]}.",
            [(row["verdict"], title_of(row)) for _, row in own.iterrows()],
        )
        for model, own in findings.groupby("model", sort=False)
    ]
    cards = []
    for _, row in findings.dropna(subset="value").head(CARDS).iterrows():
        value = estimate(row, SIGNED if row["check"] != "auc" else ".2f")
        card = Card(
            row["verdict"], title_of(row), row["reason"], f"{value}; limit {row['limit']:g}", []
        )
        title = f"{row['model']}: {card.title}" if several else card.title
        cards.append(replace(card, title=title, pictures=_pictures(context, row, files)))
    return Board(verdicts, cards, untested(context, findings), next_steps(context, findings))


def _pictures(context: Context, finding: pd.Series, files: Files | None) -> list[tuple[str, str]]:
    """Each with the words below it."""
    if files and finding["basis"] == EDITED:
        pair = finding[["reference", "level"]].tolist()
        images = np.concatenate(files.redrawn(context.samples, finding["subject"], pair, 1))
        words = [f"{finding['subject']} {pair[0]}", f"redrawn as {pair[1]}"]
    elif files and finding["check"] in ("marker", "perturbation"):
        images = files.example(finding["model"], finding["test"])
        words = ["as it is", "marked" if finding["check"] == "marker" else finding["test"]]
    else:
        return [
            (plot(_against_limit(finding), "").uri, "The interval, and in grey what is allowed")
        ]
    return list(zip(gallery([("", images)], "").rows[0][1], words, strict=False))


def _against_limit(finding: pd.Series) -> Figure:
    figure = Figure(figsize=(2.7, 1.2), layout="constrained")
    axes, limit = figure.subplots(), finding["limit"]
    reach = 1.15 * max(abs(finding["low"]), abs(finding["high"]), 2 * limit)
    span, allowed = (-reach, reach), (-limit, limit if finding["check"] == "reliance" else reach)
    if finding["check"] == "auc":
        span, allowed = (min(0.5, finding["low"]) - 0.02, 1.02), (limit, 1)
    axes.axvspan(*allowed, color="0.88", lw=0)
    axes.hlines(0, finding["low"], finding["high"], color=COLOURS[0], lw=2.5)
    axes.plot(finding["value"], 0, "o", color=COLOURS[0], ms=8)
    axes.annotate(number(finding["value"]), (finding["value"], 0.35), ha="center")
    axes.set(xlim=span, ylim=(-1, 1), yticks=[])
    axes.spines["left"].set_visible(False)
    return figure
