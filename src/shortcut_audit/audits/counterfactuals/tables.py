"""Tables with a column for each generator, and one for real images."""

import re
from typing import TYPE_CHECKING

import pandas as pd

from shortcut_audit.core.blocks import Table
from shortcut_audit.core.wording import count, estimate, where
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.config.shifts import title_of

if TYPE_CHECKING:
    from shortcut_audit.study.schema import Study

# For each pattern of a metric's name: what the table calls it, and how its numbers are written.
EFFECTIVENESS = {
    "mae": ("mean error", "#.3g"),
    "accuracy": ("accuracy", ".1%"),
    "f1": ("F1", ".3f"),
    "unchanged": ("prediction unchanged", ".1%"),
}
NAMES = EFFECTIVENESS | {
    "accuracy_null_edit": ("null edits taken for the target", ".1%"),
    "accuracy_real": ("real target images taken for the target", ".1%"),
    "amplification": ("gain in the attribute classifier's confidence", "+z.3f"),
    "truth_l1": ("Distance to the true counterfactual, pixels", ".2f"),
    "cld": ("Minimality (CLD)", ".3f"),
    "(fid|kid)": (r"\1", "z.3f"),
    "(fid|kid)_(.+)": (r"\1 in the features of \2", "z.3f"),
    "(.+?)_l1": (r"\1, pixels", ".2f"),
    "(.+?)_embedding_(.+)": (r"\1, features of \2", ".3f"),
    "(.+?)_(lpips.*)": (r"\1, \2", ".3f"),
}
COMPARISON = (
    "Composition is the distance from the original after null edits, with pixels from 0 to 255. "
    "Other rows compare each attribute classifier's prediction with the value that the image "
    "should show. For a shift's own attribute, accuracy is the share taken for the target. The "
    "last column scores the classifier on real held-out images, with their own mix of values. F1 "
    "is computed for the last class."
)
DETAILS = (
    "Nearer to zero is better. Change is the distance from the original, and reversibility is that "
    "distance after an edit and its inverse. FID and KID compare the counterfactuals with training "
    "images that have the new values, and depend on the network; real held-out images show their "
    "floor. An unchanged image has a CLD of 0.295."
)


def under(summary: pd.DataFrame, intervention: Intervention) -> pd.DataFrame:
    if intervention.shift:
        return where(summary, shift=intervention.key)
    return where(summary[summary["shift"].isna()], intervention=intervention.node)


def comparison(study: "Study", summary: pd.DataFrame) -> Table:
    learned = summary.dropna(subset="temperature").groupby("generator")["temperature"].first()
    temperatures = [f"{learned[g.name]:g}" if g.name in learned else "" for g in study.generators]
    composition = summary[summary["metric"].str.startswith("composition_")]
    blocks = {"None": [["Temperature", *temperatures, ""], *_lines(study, composition)]}
    classifier_scores = summary[summary["metric"].str.startswith("judge_")]
    classifier_scores = classifier_scores.assign(
        metric=classifier_scores["metric"].str.removeprefix("judge_")
    )
    for intervention in study.interventions:
        rows = under(summary, intervention)
        rows = rows[rows["metric"].isin([*EFFECTIVENESS])]
        real = classifier_scores.merge(rows[["attribute", "metric"]].drop_duplicates())
        if intervention.shift:
            target = where(under(summary, intervention), metric="accuracy_real").head(1)
            real = pd.concat(
                [
                    real[real["attribute"] != intervention.node],
                    target.assign(metric="accuracy", generator=None),
                ]
            )
        title = (
            title_of(intervention.shift) if intervention.shift else f"Another {intervention.node}"
        )
        blocks[title] = _lines(study, pd.concat([rows, real]))
    cells = [
        [title * (number == 0), *line]
        for title, lines in blocks.items()
        for number, line in enumerate(lines)
    ]
    return Table(COMPARISON, ["Intervention", *_header(study)], cells)


def details(study: "Study", rows: pd.DataFrame) -> Table:
    shown_above = [*EFFECTIVENESS, "accuracy_real"]
    return Table(DETAILS, _header(study), _lines(study, rows[~rows["metric"].isin(shown_above)]))


def _header(study: "Study") -> list[str]:
    return ["Measure", *(generator.name for generator in study.generators), "Real images"]


def _lines(study: "Study", rows: pd.DataFrame) -> list[list[str]]:
    rows = rows.fillna({"generator": "", "attribute": "", "cycles": 0})
    rows = rows.sort_values("generator", key=lambda names: names == "", kind="stable")
    lines = []
    for (attribute, metric, cycles), metric_rows in rows.groupby(
        ["attribute", "metric", "cycles"], sort=False
    ):
        label, style = _name_of(metric)
        label = f"{attribute}: {label}" if attribute else label[0].upper() + label[1:]
        cells = {row["generator"]: estimate(row, style) for _, row in metric_rows.iterrows()}
        columns = [*(generator.name for generator in study.generators), ""]
        label += f", {count(cycles, 'cycle')}" if cycles else ""
        lines.append([label, *(cells.get(name, "") for name in columns)])
    return lines


def _name_of(metric: str) -> tuple[str, str]:
    for pattern, (label, style) in NAMES.items():
        if match := re.fullmatch(pattern, metric):
            return re.sub(r"^[fk]id\b|\blpips", lambda m: m[0].upper(), match.expand(label)), style
    raise ValueError(f"the report has no name for {metric}")
