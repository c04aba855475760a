"""One model's scores under the tests of one shift."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from shortcut_audit.audits.stress.report.view import CHANGE, PLOTTED, SCORES, main_tests
from shortcut_audit.core.blocks import Plot, Table
from shortcut_audit.core.pictures import COLOURS, DASHES, curve, forest, grid, panels, plot
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.wording import PERCENT, estimate, one, where
from shortcut_audit.edits.config import COLOUR_KINDS, Perturbations, name_of, neutral

MOST_PANELS = 6
CHANGES = (
    'The change from the source. "From confidence" needs no generator and no label: it takes the '
    "model's calibrated probabilities on the real target images at their word, and assumes that "
    "the classes are as common there as in the source."
)
CURVES = (
    "Classical tests: the change from the source at each strength. Negative blur sharpens, and "
    "negative noise smooths."
)


def changes_plot(rows: pd.DataFrame) -> Plot:
    tests = dict(main_tests(rows[rows["test"] != "source"]))
    figure, all_axes = panels(len(PLOTTED), height=0.8 + 0.3 * len(tests))
    for axes, (score, name) in zip(all_axes, PLOTTED.items(), strict=True):
        axes.axvline(0, color="grey", linewidth=0.8)
        forest(
            axes,
            pd.concat(where(test_rows, metric=f"{score}_change") for test_rows in tests.values()),
            list(tests),
        )
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(name)
        axes.label_outer()
    return plot(figure, CHANGES)


def scores_table(rows: pd.DataFrame) -> Table:
    tests = dict(main_tests(rows))

    def cell(test_rows: pd.DataFrame, metric: str, style: str) -> str:
        matches = where(test_rows, metric=metric)
        return estimate(matches.iloc[0], style) if len(matches) else ""

    lines = [
        ["Images", *(f"{test_rows['n'].iloc[0]:,}" for test_rows in tests.values())],
        *(
            [
                name,
                *(
                    cell(test_rows, f"{score}_change", CHANGE) or cell(test_rows, score, ".3f")
                    for test_rows in tests.values()
                ),
            ]
            for score, name in SCORES.items()
        ),
        [
            "Decisions flipped",
            *(cell(test_rows, "flipped", PERCENT) for test_rows in tests.values()),
        ],
    ]
    caption = (
        "The source's scores, and the change under each test. Calibration error is biased upwards "
        "on few images, so compare it only between sets of equal size."
    )
    return Table(caption, ["Score", *tests], lines)


def perturbation_curves(rows: pd.DataFrame, settings: Perturbations, grey: bool) -> Iterator[Plot]:
    kinds = [
        (k, strengths)
        for k, strengths in settings
        if strengths and not (grey and k in COLOUR_KINDS)
    ]
    parts = math.ceil(len(kinds) / MOST_PANELS)
    for part in range(parts):
        yield _curves(
            rows, dict(kinds[part * len(kinds) // parts : (part + 1) * len(kinds) // parts])
        )


def custom_edits_table(rows: pd.DataFrame, names: Iterable[str]) -> Iterator[Table]:
    cells = [
        [
            name,
            *(
                estimate(one(rows, test=custom_name(name), metric=f"{s}_change"), CHANGE)
                for s in PLOTTED
            ),
        ]
        for name in names
    ]
    if cells:
        caption = "The change from the source under the study's own edits."
        yield Table(caption, ["Edit", *PLOTTED.values()], cells)


def _curves(rows: pd.DataFrame, kinds: dict[str, list[float]]) -> Plot:
    figure, table = grid(2, len(kinds), height=3.8)
    levels = dict(main_tests(rows[rows["test"].isin(["counterfactual", "real"])]))
    for line, score in zip(table, ("auc", "fpr"), strict=True):
        metric = f"{score}_change"
        for axes, (kind, strengths) in zip(line, kinds.items(), strict=True):
            points = [
                one(rows, test=name_of(kind, s), metric=metric).to_dict() | {"strength": s}
                for s in strengths
            ]
            unchanged = {"strength": neutral(kind), "value": 0, "low": 0, "high": 0}
            curve(axes, pd.DataFrame([*points, unchanged]), "strength", "Classical test")
            for number, (label, test_rows) in enumerate(levels.items()):
                place = 1 + number % (len(COLOURS) - 1)
                style = {"color": COLOURS[place], "ls": DASHES[place], "lw": 1, "label": label}
                axes.axhline(one(test_rows, metric=metric)["value"], **style)
            axes.set(xlabel=kind, ylabel=f"Change in {score.upper()}")
            axes.label_outer()
    figure.legend(*table[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return plot(figure, CURVES)


def prevalence_table(rows: pd.DataFrame, drop: float) -> Table:
    scores = ("accuracy", "calibration_error")
    cells = [
        [
            label,
            mix.replace("_", " "),
            *(estimate(one(mix_rows, metric=f"{s}_change"), CHANGE) for s in scores),
        ]
        for label, test_rows in main_tests(rows)
        for mix, mix_rows in test_rows.groupby("prevalence", sort=False)
    ]
    caption = (
        f"The change from the source if {drop:.0%} of the positives or negatives were also "
        "removed. With two classes, prevalence moves none of the other scores."
    )
    return Table(caption, ["Images", "Prevalence", *(SCORES[s] for s in scores)], cells)
