"""Whether the target hides images on which better models do worse."""

import pandas as pd

from shortcut_audit.audits.oodselect.zoo import held_out
from shortcut_audit.report.blocks import Block, Heading, Plot, Section, Table, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import curve, gallery, panels, plot
from shortcut_audit.report.wording import SIGNED, estimate, one, target_of, title_of, where
from shortcut_audit.study.shifts import Shift

METHODS = {
    "oodselect": "OODSelect",
    "random": "Random",
    "hardest": "Hardest",
    "permuted": "Shuffled control",
}
# The paper's threshold for an inverse line.
INVERSE = -0.3
SKEWED_ODDS = 3
ONE_ANSWER = 0.98
MIN_SPREAD = 0.01
METHOD = (
    "Across a zoo of models trained on the source, accuracy there usually predicts accuracy on the "
    "target. OODSelect searches for target images on which the opposite holds, a sign that the "
    "better models learned something that does not carry over. r is the correlation between the "
    "two accuracies on the probit scale. Subsets were fitted on some training runs and chosen on "
    "others; all numbers here come from a third set of runs. The control repeats the search with "
    "the source accuracies shuffled, and should find nothing. The search covers the labelled "
    "target images of all groups that the zoo did not meet in the source."
)


def oodselect_section(
    context: Context,
    summary: pd.DataFrame,
    subsets: list[pd.DataFrame],
    accuracies: list[pd.DataFrame],
) -> Section:
    """`subsets` and `accuracies` have a table for each shift."""
    findings, blocks = [], list[Block]([Text(METHOD)])
    for shift, members, models in zip(context.study.shifts, subsets, accuracies, strict=True):
        rows = where(summary, shift=shift.key, metric="pearson")
        tuned = where(rows, method="oodselect", models="tune").sort_values("value", kind="stable")
        size, tested = int(tuned["size"].iloc[0]), where(rows, models="test")
        pool = held_out(context.samples, shift)[1]
        positions = pd.Index(pool["sample_id"]).get_indexer(where(members, size=size)["sample_id"])
        subset = pool.iloc[positions]
        doubt = _doubt_about(where(models, method="all"))
        sentences = [_finding(shift, tested, size, doubt is None), doubt, _skew(pool, subset)]
        findings.append(" ".join(filter(None, sentences)))
        blocks += [Heading(title_of(shift)), _plots(tested, where(models, split="test"), size)]
        blocks.append(_table(tested))
        blocks.append(
            gallery(
                [(n, context.images[r.index[:8]]) for n, r in subset.groupby("class_name")][:8],
                f"The highest-ranked images of each class in the subset of {size:,}.",
            )
        )
    return Section("oodselect", "OODSelect", findings, blocks)


def _finding(shift: Shift, tested: pd.DataFrame, size: int, sound: bool) -> str:
    whole, chosen = one(tested, method="all"), one(tested, method="oodselect", size=size)
    verdict = (
        "better models do worse"
        if sound and chosen["value"] <= INVERSE and chosen["high"] < 0
        else "it is not shown that better models do worse"
    )
    return (
        f"On {size:,} selected images of {target_of(shift)}, {verdict}: r is "
        f"{estimate(chosen, SIGNED)}, against {estimate(whole, SIGNED)} on all {whole['size']:,}."
    )


def _doubt_about(models: pd.DataFrame) -> str | None:
    constant = (models["top_answer_share"] >= ONE_ANSWER).mean()
    if constant >= 0.5:
        return (
            f"{constant:.0%} of the models give one answer to nearly every target image, so r "
            "shows which answer that is and little else."
        )
    low, high = models["id_accuracy"].quantile([0.25, 0.75])
    if high - low >= MIN_SPREAD:
        return None
    return (
        f"Half of the models have a source accuracy between {low:.1%} and {high:.1%}, so few "
        "are really better than others, and r says little."
    )


def _skew(pool: pd.DataFrame, subset: pd.DataFrame) -> str | None:
    overall, selected = (part["class_name"].value_counts(normalize=True) for part in (pool, subset))
    # As odds, so that a common class can stand out too; among those that fill half the subset.
    odds = (selected / (1 - selected) / (overall / (1 - overall))).where(selected >= 0.5).fillna(0)
    name = odds.idxmax()
    if odds[name] < SKEWED_ODDS:
        return None
    return (
        f"The subset is {selected[name]:.0%} “{name}”, against {overall[name]:.0%} overall, so it "
        "may reflect which class the models favour rather than a shortcut."
    )


def _plots(tested: pd.DataFrame, models: pd.DataFrame, size: int) -> Plot:
    figure, (left, right) = panels(2, height=3.4)
    left.axhline(one(tested, method="all")["value"], color="grey", ls="--", label="All images")
    for method, name in METHODS.items():
        curve(left, where(tested, method=method), "size", name)
    left.set(xlabel="Images in the subset", ylabel="r", ylim=(-1.05, 1.05))
    shown = [
        ("All images", where(models, method="all"), "grey"),
        (f"Subset of {size:,}", where(models, method="oodselect", size=size), "C0"),
    ]
    for name, rows, colour in shown:
        right.scatter(rows["id_accuracy"], rows["accuracy"], 12, colour, label=name, alpha=0.7)
    right.set(xlabel="Accuracy on the source", ylabel="Accuracy on the target")
    for axes in (left, right):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)
    return plot(figure, "Left: r by subset size. Right: each point is one held-out model.")


def _table(tested: pd.DataFrame) -> Table:
    cells = [
        [f"{size:,}", *(estimate(one(rows, method=method), SIGNED) for method in METHODS)]
        for size, rows in tested[tested["method"] != "all"].groupby("size")
    ]
    caption = f"r over {tested['n'].iloc[0]:,} held-out models, with intervals over their runs."
    return Table(caption, ["Images", *METHODS.values()], cells)
