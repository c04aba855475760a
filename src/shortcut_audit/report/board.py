"""The first screen: a model's verdict, its worst rates, its problems, and what to do next."""

from collections.abc import Iterator, Mapping

import pandas as pd

from shortcut_audit.core.blocks import Board, Table
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import deciding, worst
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PERCENT, PLAIN, count, estimate, number, one, points, where
from shortcut_audit.data.discovered import ACQUISITION, LOOKS, group_name, is_candidate
from shortcut_audit.report.cards import Cards, card_key

OVERALL = {
    "fail": "should not be used as it is",
    "inconclusive": "has not earned a pass: no check fails, but not all are settled",
    "pass": "passes: the checks that matter were made, and held",
}
VALIDATE = "Validate the model on labelled images from the hospital that will use it."
# This many sites of use fit on the first screen.
MOST_SITES = 3
RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
EVERYONE = "All test images"
ALIKE = "Adjusted for the look"
ALIKE_MEANS = "Adjusted figures compare only images that were taken alike, as by one scanner."
HARMS = {
    "sensitivity": "misses {:.0%} of the positives ({})",
    "specificity": "flags {:.0%} of the negatives ({})",
}


def boards(result: AuditResult, cards: Cards) -> list[Board]:
    return [_board(result, model, cards, place) for place, model in enumerate(result.verdicts, 1)]


def _board(result: AuditResult, model: str, cards: Cards, place: int) -> Board:
    findings, causes = deciding(where(result.findings, model=model)), result.causes(model)
    verdict, tasks = result.verdicts[model], findings.groupby("task", sort=False)["verdict"]
    sentence = f"The model “{model}” {OVERALL[verdict]}."
    if verdict != "pass" and len(tasks):
        number = (tasks.agg(worst) == verdict).sum()
        sentence += f" This verdict holds for {number} of its {count(len(tasks), 'task')}."
    if verdict == "pass" and len(gaps := where(findings, check="subgroup")["ruled_out"].dropna()):
        sentence += f" The pass rules out gaps of over {points(gaps.max())} in a group's rates."
    summary = where(result.summary, model=model) if "model" in result.summary else result.summary
    shown = [cards.of(card_key(place, n), rows) for n, rows in enumerate(causes, 1)]
    rates, harm = _tasks(findings, summary) if len(tasks) else None, ""
    if not rates and (groups := _groups(findings, summary)):
        rates, harm = _rates(groups, _factors(result, model, groups)), _harm(groups)
    elif causes and pd.notna(task := causes[0]["task"].iloc[0]):
        harm = _harm(_groups(where(findings, task=task), where(summary, task=task)))
        harm = harm and f"{task}: {harm}"
    return Board(
        f"model-{place}",
        verdict,
        sentence,
        shown,
        harm,
        rates,
        next((step for card in shown for step in card.steps), VALIDATE),
        list(_unexamined(result.open_questions(model), len(tasks))),
    )


def _groups(findings: pd.DataFrame, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The worst groups come first, since a mean hides them, and then the sites of use."""
    if "other_level" not in summary:
        return {}
    rows = summary[summary["metric"].isin([*RATES, "auc"]) & summary["other_level"].isna()]
    rows = rows[rows["test"].isna() & rows["basis"].isna()]
    threshold = rows["threshold"].dropna().head(1)
    rows = rows[rows["threshold"].isna() | rows["threshold"].isin(threshold)]
    targets = where(findings, check="target")[["attribute", "level"]].dropna().head(MOST_SITES)
    causes, parts = findings["cause"][findings["verdict"] != "pass"], {}
    if ACQUISITION in set(causes):
        name = where(findings, check=ACQUISITION)["class_name"].head(1)
        of_class = summary[summary["class_name"].isin(name)]
        parts = {look: _prefixed(of_class, prefix) for prefix, look in LOOKS.items()}
    for attribute, level in [*_worst_levels(rows, causes), *targets.to_numpy()]:
        parts[group_name(attribute, level)] = where(rows, attribute=attribute, level=level)
    parts[EVERYONE] = rows[rows["attribute"].isna()]
    parts[ALIKE] = _prefixed(summary, "adjusted_")
    return {name: part for name, part in parts.items() if part["value"].notna().any()}


def _worst_levels(rows: pd.DataFrame, causes: pd.Series) -> list[list[str]]:
    """Finds the level that is most surely low in each rate, with the lower one first."""
    rates = rows[rows["metric"].isin(RATES)].dropna(subset=["level", "high"])
    # The search picks factors by the score, so even a sign of the disease has a low rate somewhere.
    is_named = ~rates["attribute"].map(is_candidate).astype(bool)
    rates = rates[is_named | rates["attribute"].isin(causes)].sort_values("high", kind="stable")
    return rates.drop_duplicates("metric")[["attribute", "level"]].to_numpy().tolist()


def _rates(groups: Mapping[str, pd.DataFrame], factors: str) -> Table:
    cells = [
        [name, *(_lowest(where(part, metric=metric)) for metric in (*RATES, "auc"))]
        for name, part in groups.items()
    ]
    threshold = pd.concat(groups.values())["threshold"].dropna().head(1)
    caption = "".join(f"At the threshold {value:g}." for value in threshold)
    caption = caption or "Each figure is that of the worst class."
    caption += f" {ALIKE_MEANS}" if ALIKE in groups else ""
    return Table(caption + factors, ["", *RATES.values(), "AUC"], cells)


def _factors(result: AuditResult, model: str, groups: Mapping[str, pd.DataFrame]) -> str:
    """Says what each factor among the groups shows."""
    if "candidates" not in result.tables:
        return ""
    rows = where(result.tables["candidates"], model=model)
    rows = rows[rows["candidate"].isin(pd.concat(groups.values())["attribute"])]
    return "".join(" The factor " + rows["candidate"] + " is: " + rows["description"] + ".")


def _harm(groups: Mapping[str, pd.DataFrame]) -> str:
    """Says for two classes who is missed most, and who is flagged in vain."""
    named = [own.assign(group=n) for n, own in groups.items() if n not in (EVERYONE, ALIKE)]
    if not named:
        return ""
    rows = pd.concat(named).dropna(subset=["threshold", "value"]).sort_values("value")
    harms = [
        HARMS[row["metric"]].format(1 - round(row["value"], 2), row["group"])
        for _, row in rows[rows["metric"].isin(RATES)].drop_duplicates("metric").iterrows()
    ]
    return f"At its worst, the model {' and '.join(harms)}." if harms else ""


def _prefixed(summary: pd.DataFrame, prefix: str) -> pd.DataFrame:
    rows = summary[summary["metric"].str.startswith(prefix)]
    return rows.assign(metric=rows["metric"].str.removeprefix(prefix))


def _lowest(rows: pd.DataFrame) -> str:
    if (measured := rows.dropna(subset="value").sort_values("value")).empty:
        return "too few cases" if len(rows) else ""
    row = measured.iloc[0]
    return estimate(row, PLAIN if row["metric"] == "auc" else PERCENT)


def _tasks(findings: pd.DataFrame, summary: pd.DataFrame) -> Table:
    overall, rows = summary[summary["attribute"].isna() & summary["test"].isna()], []
    for task, scores in overall.groupby("task", sort=False):
        task_findings = where(findings, task=task)
        verdict = worst(task_findings["verdict"])
        causes = where(task_findings, verdict=verdict)["cause"].unique()
        because = "" if verdict == "pass" else listing(causes, 4, quote=False)
        threshold = scores["threshold"].dropna().iloc[0]
        rates = [one(scores, metric=rate, threshold=threshold) for rate in RATES]
        positives, auc = f"{rates[0]['n']:,}", number(one(scores, metric="auc")["value"], PLAIN)
        shares = (number(rate["value"], PERCENT) for rate in rates)
        rows.append([task, verdict, because, positives, auc, f"{threshold:g}", *shares])
    header = ["Task", "Verdict", "Because of", "Positives", "AUC", "Threshold", *RATES.values()]
    return Table("Each task on all its labelled test images.", header, rows)


def _unexamined(questions: pd.DataFrame, tasks: int) -> Iterator[tuple[str, str]]:
    for (what, how), rows in questions.groupby(["what", "how"], sort=False):
        named = rows["task"].dropna().unique()
        task_note = f" (for {listing(named, 3, quote=False)})" if 0 < len(named) < tasks else ""
        yield f"{what.removesuffix('.')}{task_note}.", how
