"""Shows what to expect at each new site, what has changed there, and what to label."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from shortcut_audit.audits.alignment.criteria import (
    NEW_SITE,
    answer,
    assumed_prevalence,
    class_phrase,
    label_advice,
    threshold_advice,
    what_changed,
)
from shortcut_audit.audits.alignment.problem import SATURATED
from shortcut_audit.audits.alignment.results import (
    ESTIMATE,
    MEASURED,
    REFERENCE,
    WITHOUT_LABELS,
    Results,
)
from shortcut_audit.core.blocks import Block, Details, Heading, Plot, Section, Table, Text
from shortcut_audit.core.pictures import COLOURS, panels, plot
from shortcut_audit.core.wording import PERCENT, estimate, one, where

METHOD = (
    "The share of images that the model flags at a new site needs no label. Given the prevalence, "
    "the reference's ROC curve divides that share into true and false alarms. The range allows for "
    "sampling error, for the prevalence if that is uncertain, and for a ranking that is worse or "
    "better than on the reference. It is meant to hold the truth nine times in ten. Scores cannot "
    "show a loss of ranking. Counterfactuals can, and are used where they passed their checks. "
    "Only labels measure the rates."
)
METHODS = {
    REFERENCE: "Reference",
    ESTIMATE: "Our estimate",
    WITHOUT_LABELS: "Our estimate without the labels",
    MEASURED: "Measured with the dataset's labels",
    "no_change": "Baseline: no change",
    "cbpe": "Baseline: calibrated confidence (CBPE)",
    "cm_atc": "Baseline: thresholded confidence (CM-ATC)",
    "alignment": "Baseline: alignment",
    "alignment_at_home": "Baseline: alignment at the reference's prevalence",
}
METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "flagged": "Flagged",
}
ALL_LABELLED = "Every site has labels, so its rates are measured and nothing is estimated."


def estimate_section(
    results: Results,
    titles: Mapping[str, str],
    name_of: Callable[[str, str], str] = lambda model, _: model,
) -> Section:
    """`name_of` names the model that is estimated at a shift."""
    briefs, blocks = [], list[Block]()
    for _, facts in results.changes.iterrows():
        place = titles.get(facts["shift"], NEW_SITE)
        title = f"“{name_of(facts['model'], facts['shift'])}” at {place}"
        title += f", {facts['task']}" if pd.notna(facts["task"]) else ""
        if pd.notna(facts["problem"]):
            briefs.append(f"{title}: nothing can be estimated, because {facts['problem']}.")
            continue
        own = results.about(facts)
        if facts["labelled"] < facts["images"] / 2:
            briefs.append(f"{title}. {answer(facts, own.summary)}")
        else:
            briefs.append(f"{title}. It has labels, which decide. {what_changed(facts)}")
        is_one_of_many = pd.notna(facts["task"]) or pd.isna(facts["threshold"])
        named = f"{title}, {facts['class_name']}" if pd.isna(facts["threshold"]) else title
        keys = facts[["model", "shift", "task", "class_name"]]
        heading = Heading(named, {"check": ("forecast", "selection"), **keys, "subject": place})
        parts = [heading, *_blocks(facts, own)]
        blocks += [Details(named, parts)] if is_one_of_many else parts
    return Section("new_site", "New site", briefs or [ALL_LABELLED], blocks, [METHOD])


def _blocks(facts: pd.Series, own: Results) -> Iterator[Block]:
    yield _scores(own)
    yield Text(_basis(facts, own.summary))
    if facts["appearance"] != "unchanged" and (advice := threshold_advice(own.summary)):
        yield Text(advice)
    if facts["labelled"] < facts["images"] / 2:
        yield Text(label_advice(facts))
    rows = []
    for method, name in METHODS.items():
        if len(scores := where(own.summary, method=method)):
            cells = {row["metric"]: estimate(row, PERCENT) for _, row in scores.iterrows()}
            rows.append([name, *(cells.get(metric, "") for metric in METRICS)])
    caption = "The baselines' intervals express sampling error alone, and so are too narrow."
    yield Table(caption, ["Method", *METRICS.values()], rows)
    if len(own.prevalences) and not facts["has_labels"]:
        yield _across_prevalences(own.prevalences)


def _across_prevalences(table: pd.DataFrame) -> Table:
    shown = [metric for metric in METRICS if metric != "flagged"]
    rows = [
        [f"{100 * share:.2g}%", *(estimate(one(own, metric=metric), PERCENT) for metric in shown)]
        for share, own in table.groupby("prevalence")
    ]
    caption = "The estimate at other prevalences. The flagged share is the same at all of them."
    return Table(caption, ["Prevalence", *map(METRICS.__getitem__, shown)], rows)


def _basis(facts: pd.Series, summary: pd.DataFrame) -> str:
    here = where(summary, method=ESTIMATE)
    what, ends = f"prevalence{class_phrase(facts, 'of')}", assumed_prevalence(here)
    sentences = [f"There are {facts['images']:,} images."]
    if facts["has_labels"]:
        sentences.append(f"The labels put the {what} at {ends}.")
    elif facts["prevalence"] == "unknown":
        sentences.append(f"The {what} is unknown, so the ranges allow for {ends}.")
    else:
        sentences.append(f"The {what} is given as {ends}.")
    if facts["has_forecast"] and not facts["has_labels"]:
        change = estimate(one(here, metric="auc_change"), "+z.2f")
        sentences.append(f"Counterfactuals that passed their checks change the AUC by {change}.")
    return " ".join(sentences)


def _scores(own: Results) -> Plot:
    figure, (axes,) = panels(1, height=2.4)
    bins, threshold = own.histogram, own.changes["threshold"].fillna(0.5).iloc[0]
    scores, cut = bins["score"], np.clip(threshold, SATURATED, 1 - SATURATED)
    axes.fill_between(scores, bins["expected"], step="mid", color="lightgrey", label="Reference")
    axes.step(scores, bins["observed"], where="mid", label="At the new site")
    axes.axvline(cut, color="black", lw=1, label="Threshold")
    for value in where(own.summary, metric="restoring_threshold")["value"].dropna():
        axes.axvline(value, color=COLOURS[1], ls="--", label="Restoring threshold")
    axes.set_xscale("logit")
    axes.xaxis.set_major_formatter("{x:.7g}")
    axes.minorticks_off()
    axes.set(xlabel="Score", ylabel="Share of the images", ylim=0)
    figure.legend(loc="outside upper center", ncols=4)
    return plot(figure, "The model's scores. The reference is weighted to the site's prevalence.")
