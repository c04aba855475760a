"""Shows every group before and after the repair, and what the repair cost."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.checks import REPAIR, subgroup
from shortcut_audit.audits.repair.evaluation import DEPENDENCES
from shortcut_audit.audits.repair.results import CHANGE, CONTROL, AppliedRepair, Results
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.blocks import Block, Details, Plot, Section, Table, Text
from shortcut_audit.core.pictures import forest, panels, plot
from shortcut_audit.core.wording import PLAIN, SIGNED, estimate, number, one, where

TITLES = {
    "auc": "AUC",
    "untied_auc": "Group-balanced AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "difference": "Decisions against the other levels",
    "rate_change": "Decisions under the edit",
}
POOLED = (
    "Where the shortcut is correlated with the label, the plain AUC rewards a model for taking it, "
    "and so falls with a good repair. The group-balanced AUC weighs the images so that every class "
    "has the same mix of levels, and gives all of them any edit that is repaired."
)
# The plot shows this many of the largest dependences, and the table shows all.
MOST_PLOTTED = 12
KEYS = ["metric", "attribute", "level", "class_name", "test"]


def section(audit: RepairAudit, context: Context, results: Results) -> Section:
    name, summary = repaired_name(audit.model.name), results.summary
    blocks: list[Block] = []
    if results.recipe.outcome == "repaired":
        blocks += [_plot(summary, name), *_cost(summary)]
    caption = "These are on the test images. The change has its paired 95% interval."
    header = ["Subgroup", "Measure", "Control", name, "Change"]
    blocks.append(Table(caption, header, list(_rows(summary, name))))
    blocks.append(Details("The best trial of each method", [_trials(results.trials)]))
    method = [_method(results.recipe, name), POOLED]
    return Section("repair", "Repair", context.reasons(REPAIR.name), blocks, method)


def _method(recipe: AppliedRepair, name: str) -> str:
    text = (
        f"{recipe.pool_images:,} images served to fit and select the repair, and "
        f"{recipe.judged_images:,} of other patients to test it. Only those are in the audit of "
        f"“{name}”. The control is the old model with its threshold chosen again by the same rule."
    )
    if recipe.attributes:
        text += f" The repair balances {', '.join(recipe.attributes)}."
    if recipe.threshold is not None:
        text += f" The thresholds are {recipe.control_threshold:.3g} for the control, and "
        text += f"{recipe.threshold:.3g} for “{name}”."
    return text


def _plot(summary: pd.DataFrame, name: str) -> Plot:
    rows = summary[summary["metric"].isin(DEPENDENCES)]
    before, after = (where(rows, model=model).reset_index(drop=True) for model in (CONTROL, name))
    shown = before["value"].abs().nlargest(MOST_PLOTTED).index
    figure, both = panels(2, height=1 + 0.3 * len(shown))
    for axes, title, own in zip(both, ("Control", "Repaired"), (before, after), strict=True):
        axes.axvline(0, color="grey", linewidth=0.8)
        forest(axes, own.loc[shown], [subgroup(row) for _, row in own.loc[shown].iterrows()])
        axes.set(title=title, xlabel="Change in decisions")
        axes.label_outer()
    both[1].sharex(both[0])
    return plot(figure, "How far decisions follow each level or edit. A repair aims at 0.")


def _cost(summary: pd.DataFrame) -> Iterator[Text]:
    changes = where(summary, model=CHANGE)
    rates = changes[changes["metric"].isin(["sensitivity", "specificity"])]
    if (worst := rates.loc[rates["value"].idxmin()])["value"] < 0:
        measure = f"{worst['metric']} for “{worst['class_name']}” with {subgroup(worst)}"
        yield Text(f"The largest cost is in {measure}: {estimate(worst, SIGNED)}.")


def _rows(summary: pd.DataFrame, name: str) -> Iterator[list[str]]:
    for _, rows in summary.groupby(KEYS, sort=False, dropna=False):
        before, after, change = (one(rows, model=model) for model in (CONTROL, name, CHANGE))
        values = (number(row["value"], PLAIN) for row in (before, after))
        yield [subgroup(before), _measure(before), *values, estimate(change, SIGNED)]


def _measure(row: pd.Series) -> str:
    title = TITLES[row["metric"]]
    return f"{title} for “{row['class_name']}”" if pd.notna(row["class_name"]) else title


def _trials(trials: pd.DataFrame) -> Table:
    best = trials.loc[trials.groupby("method", sort=False)["merit"].idxmax()]
    measures = ["untied_auc", "dependence", "merit"]
    rows = [
        [row["method"], *(number(row[measure], ".3f") for measure in measures)]
        for _, row in best.iterrows()
    ]
    caption = "These are on the validation images, which flatter the winner."
    return Table(caption, ["Method", "Balanced AUC", "Largest dependence", "Objective"], rows)


SECTIONS = Sections(section)
