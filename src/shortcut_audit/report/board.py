"""The first screen: a model's verdict, its few problems, what to do, and what was not examined."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from shortcut_audit.core.blocks import Board, Card, Gauge, Table
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import deciding, worst
from shortcut_audit.core.links import cases_link
from shortcut_audit.core.results import LEADING_CAUSES, AuditResult
from shortcut_audit.core.wording import (
    PERCENT,
    PLAIN,
    allowed,
    count,
    estimate,
    number,
    one,
    points,
    where,
)

# Maps a finding to its pictures, each as a data URI and a caption.
Pictures = Callable[[pd.Series], list[tuple[str, str]]]
OVERALL = {
    "fail": "should not go to another hospital as it is",
    "inconclusive": "has not earned a pass: no check fails, but not all are settled",
    "pass": "passes: the checks that matter were made, and held",
}
# This many fit on the first screen.
MOST_STEPS = 5
MOST_SITES = 3
RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity"}


def boards(result: AuditResult, pictures: Pictures = lambda _: []) -> list[Board]:
    return [_board(result, model, pictures) for model in result.verdicts]


def _board(result: AuditResult, model: str, pictures: Pictures) -> Board:
    findings, causes = deciding(where(result.findings, model=model)), result.causes(model)
    verdict, tasks = result.verdicts[model], findings.groupby("task", sort=False)["verdict"]
    sentence = f"The model “{model}” {OVERALL[verdict]}."
    if verdict != "pass" and len(tasks):
        number = (tasks.agg(worst) == verdict).sum()
        sentence += f" This verdict holds for {number} of its {count(len(tasks), 'task')}."
    if verdict == "pass" and len(gaps := where(findings, check="subgroup")["ruled_out"].dropna()):
        sentence += f" The pass rules out gaps of over {points(gaps.max())} in a level's rates."
    others = (rows.iloc[0] for rows in causes[LEADING_CAUSES:])
    summary = where(result.summary, model=model) if "model" in result.summary else result.summary
    return Board(
        verdict,
        sentence,
        [_card(rows, pictures) for rows in causes[:LEADING_CAUSES]],
        [(row["verdict"], row["title"], cases_link(row)) for row in others],
        _tasks(findings, summary) if len(tasks) else _rates(findings, summary),
        list(_unexamined(result.open_questions(model), len(tasks))),
        _next_steps(causes),
    )


def _card(rows: pd.DataFrame, pictures: Pictures) -> Card:
    first = rows.iloc[0]
    same_verdict = rows[rows["verdict"] == first["verdict"]]
    title, text, numbers, gauge = first["title"], first["reason"], "", None
    if " or " in first["cause"] and first["subject"] in first["cause"].split(" or "):
        title = title.removesuffix(first["subject"]) + first["cause"]
    # An intervention says most about a cause, so its finding is always shown.
    edited = where(same_verdict, check="reliance").head(1)
    shown = edited.iloc[0] if len(edited) else first
    if shown["check"] != first["check"]:
        text += f" {shown['reason']}"
    others = [name for name in same_verdict["title"].unique() if name != first["title"]]
    also = f"The same cause lies behind {count(len(others), 'other finding')}." if others else ""
    if len(tasks := same_verdict["task"].dropna().unique()):
        text = f"{first['task']}: {text}"
    if len(tasks) > 1:
        also += f" The problem concerns {count(len(tasks), 'task')}."
    if pd.notna(first["low"]) and allowed(first):
        numbers, gauge = (
            f"Measured: {estimate(first)}. Allowed, in grey: {allowed(first)}.",
            _gauge(first),
        )
    return Card(
        first["verdict"], title, text, numbers, also, gauge, pictures(shown), cases_link(first)
    )


def _gauge(finding: pd.Series) -> Gauge:
    marks = finding[["least", "most", "low", "high", "value"]].to_numpy(float)
    middle, half = (np.nanmax(marks) + np.nanmin(marks)) / 2, np.ptp(marks[~np.isnan(marks)]) / 2
    least, most, low, high, value = (50 + 35 * (marks - middle) / (half or 1)).round().tolist()
    return Gauge((np.fmax(least, 0), np.fmin(most, 100)), (low, high), value)


def _rates(findings: pd.DataFrame, summary: pd.DataFrame) -> Table | None:
    """The sites of use come first, and then any level whose rates fail, since a mean hides them."""
    if "other_level" not in summary:
        return None
    rows = summary[summary["metric"].isin([*RATES, "auc"]) & summary["other_level"].isna()]
    rows = rows[rows["test"].isna() & rows["basis"].isna()]
    threshold = rows["threshold"].dropna().head(1)
    rows = rows[rows["threshold"].isna() | rows["threshold"].isin(threshold)]
    failed = where(findings, check="subgroup", verdict="fail")
    named = pd.concat([where(findings, check="target"), failed[failed["other_level"].isna()]])
    levels = named[["attribute", "level"]].dropna().drop_duplicates().head(MOST_SITES).to_numpy()
    parts = {f"{name} {level}": where(rows, attribute=name, level=level) for name, level in levels}
    alike = summary[summary["metric"].str.startswith("adjusted_")]
    parts["All test images"] = rows[rows["attribute"].isna()]
    parts["Images taken alike"] = alike.assign(metric=alike["metric"].str.removeprefix("adjusted_"))
    cells = [
        [
            name,
            *(
                _lowest(where(part, metric=m), PLAIN if m == "auc" else PERCENT)
                for m in (*RATES, "auc")
            ),
        ]
        for name, part in parts.items()
        if len(part)
    ]
    caption = "".join(f"At the threshold {value:g}." for value in threshold)
    caption = caption or "Each figure is that of the worst class."
    return Table(caption, ["", *RATES.values(), "AUC"], cells) if cells else None


def _lowest(rows: pd.DataFrame, style: str) -> str:
    measured = rows.dropna(subset="value").sort_values("value")
    return estimate(measured.iloc[0], style) if len(measured) else "not measured"


def _tasks(findings: pd.DataFrame, summary: pd.DataFrame) -> Table:
    overall, rows = summary[summary["attribute"].isna() & summary["test"].isna()], []
    for task, scores in overall.groupby("task", sort=False):
        task_findings, rates = where(findings, task=task), scores.dropna(subset="threshold")
        rates, verdict = (
            where(rates, threshold=rates["threshold"].iloc[0]),
            worst(task_findings["verdict"]),
        )
        causes = where(task_findings, verdict=verdict)["cause"].unique()
        rows.append(
            [
                task,
                verdict,
                listing(causes, 4, quote=False) * (verdict != "pass"),
                f"{one(rates, metric='sensitivity')['n']:,}",
                number(one(scores, metric="auc")["value"], PLAIN),
                f"{rates['threshold'].iloc[0]:g}",
                *(number(one(rates, metric=rate)["value"], PERCENT) for rate in RATES),
            ]
        )
    header = ["Task", "Verdict", "Because of", "Positives", "AUC", "Threshold", *RATES.values()]
    return Table("Each task on all its labelled test images.", header, rows)


def _unexamined(questions: pd.DataFrame, tasks: int) -> Iterator[tuple[str, str]]:
    for (what, how), rows in questions.groupby(["what", "how"], sort=False):
        named = rows["task"].dropna().unique()
        task_note = f" (for {listing(named, 3, quote=False)})" if 0 < len(named) < tasks else ""
        yield f"{what.removesuffix('.')}{task_note}.", how


def _next_steps(causes: list[pd.DataFrame]) -> list[str]:
    steps, unsettled = list[str](), list[pd.DataFrame]()
    for rows in causes:
        steps += rows["advice"].dropna().head(1).tolist()
        steps += where(rows, check="reliance")["advice"].dropna().tolist()
        if rows["verdict"].iloc[0] == "inconclusive":
            # A finding that has advice of its own says there how to get more images.
            unsettled.append(rows[rows["advice"].isna()])
    if unsettled and len(more := pd.concat(unsettled)["more_cases"].dropna()):
        steps.append(f"Add test images: about {more.min():,} more would settle the nearest check.")
    steps = list(dict.fromkeys(steps))[:MOST_STEPS]
    return steps or ["Validate the model on labelled images from the hospital that will use it."]
