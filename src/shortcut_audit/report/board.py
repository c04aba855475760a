"""The first screen: a model's verdict, its few problems, what to do, and what was not examined."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from shortcut_audit.core.blocks import Board, Card, Gauge, Table
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import deciding, worst
from shortcut_audit.core.results import LEADING_CAUSES, AuditResult
from shortcut_audit.core.wording import PERCENT, PLAIN, allowed, count, estimate, number, one, where

# Maps a finding to its pictures, each as a data URI and a caption.
Pictures = Callable[[pd.Series], list[tuple[str, str]]]
OVERALL = {
    "fail": "should not go to another hospital as it is",
    "inconclusive": "has not earned a pass: no check fails, but not all are settled",
    "pass": "passes: the checks that matter were made, and held",
}
MOST_STEPS = 5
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
    return Board(
        verdict,
        sentence,
        list(_subjects(findings)),
        [_card(rows, pictures) for rows in causes[:LEADING_CAUSES]],
        _tasks(findings, where(result.summary, model=model)) if len(tasks) else None,
        list(_unexamined(result.open_questions(model), len(tasks))),
        _next_steps(causes),
    )


def _subjects(findings: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for _, rows in findings.groupby(findings["subject"].fillna(findings["cause"]), sort=False):
        first = rows.iloc[0]
        name = (
            f"By {first['subject']}" if pd.notna(first["subject"]) else first["cause"].capitalize()
        )
        yield first["verdict"], name if rows["title"].nunique() > 1 else first["title"]


def _card(rows: pd.DataFrame, pictures: Pictures) -> Card:
    first = rows.iloc[0]
    same_verdict = rows[rows["verdict"] == first["verdict"]]
    title, text, numbers, gauge = first["title"], first["reason"], "", None
    if " or " in first["cause"] and first["subject"] in first["cause"].split(" or "):
        title = title.removesuffix(first["subject"]) + first["cause"]
    # An intervention says most about a cause, so its finding is always shown.
    edited = where(same_verdict, check="reliance").head(1)
    shown = edited.iloc[0] if len(edited) else first
    text += f" {shown['reason']}" * (shown["check"] != first["check"])
    others = [name for name in same_verdict["title"].unique() if name != first["title"]]
    also = f"With the same cause: {'; '.join(others)}." * bool(others)
    if len(tasks := same_verdict["task"].dropna().unique()):
        text = f"{first['task']}: {text}"
        also += f" The problem concerns {count(len(tasks), 'task')}." * (len(tasks) > 1)
    if pd.notna(first["low"]):
        numbers, gauge = f"{estimate(first)}. Allowed, in grey: {allowed(first)}.", _gauge(first)
    return Card(first["verdict"], title, text, numbers, also, gauge, pictures(shown))


def _gauge(finding: pd.Series) -> Gauge:
    marks = finding[["least", "most", "low", "high", "value"]].to_numpy(float)
    middle, half = (np.nanmax(marks) + np.nanmin(marks)) / 2, np.ptp(marks[~np.isnan(marks)]) / 2
    least, most, low, high, value = (50 + 35 * (marks - middle) / (half or 1)).round().tolist()
    return Gauge((np.fmax(least, 0), np.fmin(most, 100)), (low, high), value)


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
        task_note = f" (for {listing(named, 3, quote=False)})" * (0 < len(named) < tasks)
        yield f"{what.removesuffix('.')}{task_note}.", how


def _next_steps(causes: list[pd.DataFrame]) -> list[str]:
    steps, unsettled = list[str](), list[pd.DataFrame]()
    for rows in causes:
        steps += rows["advice"].dropna().head(1).tolist()
        steps += where(rows, check="reliance")["advice"].dropna().tolist()
        unsettled += [rows] * (rows["verdict"].iloc[0] == "inconclusive")
    if unsettled and len(more := pd.concat(unsettled)["more_cases"].dropna()):
        steps.append(f"Add test images: about {more.min():,} more would settle the nearest check.")
    steps = list(dict.fromkeys(steps))[:MOST_STEPS]
    return steps or ["Validate the model on labelled images from the hospital that will use it."]
