"""Shows each shift's checks of the counterfactuals, and then each model's forecast."""

from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.audits.stress import figures
from shortcut_audit.audits.stress.audit import StressAudit
from shortcut_audit.audits.stress.checks import Results
from shortcut_audit.audits.stress.figures import PLOTTED, SCORES, TEST_LABELS, label_of, main_tests
from shortcut_audit.audits.twins import tested_name
from shortcut_audit.core.blocks import Block, Caution, Heading, Section, Table, Text
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.wording import PERCENT, SIGNED, count, estimate, number, one, pooled, where
from shortcut_audit.data.config.shifts import Shift, source_of, target_of, title_of
from shortcut_audit.generators.validity import MEASURES
from shortcut_audit.models.external.config import AnyModel

METHOD = (
    "A model is trained on the source alone, unless it is an external model. The source's test "
    "images are turned into counterfactuals that look like the target. The forecast is the model's "
    "score on these counterfactuals, minus its score on the null edits. The forecast shows what "
    "the change of appearance does. The real target also has other patients, whose effect no edit "
    "forecasts, so a forecast is not external validation."
)
UNCHECKED_DRIFT = (
    "The target has too few labels to rule out that the edit adds the signs of a class that is "
    "more common there."
)
INTERVALS = (
    "Intervals express sampling error only: which patients were tested, and for a mean over seeds "
    "the randomness of training. They do not include the generator's error. The frozen threshold "
    "gives at most {:.3g}% false positives on the source's validation images, and is then kept. A "
    "model that declares a threshold uses that threshold instead. All scores are weighted to the "
    "source's mix of classes."
)
# Changes are small, so tables give them three decimals.
CHANGE = "+z.3f"


def section(audit: StressAudit, context: Context, results: Results) -> Section:
    findings, blocks = list[str](), list[Block]()
    for shift in audit.study.shifts:
        own = results.of(shift)
        blocks.append(Heading(f"{title_of(shift)}: checks of the counterfactuals"))
        blocks += _check_blocks(own.checks)
        blocks += (figures.artefact_gallery(context, own.artefacts, store) for store in own.stores)
        for model in audit.study.runnable:
            findings.append(" ".join(_sentences(context, shift, model, own)))
            blocks += _model_blocks(context, shift, model, own)
    if len(results.agreement):
        blocks += [Heading("Forecast against reality"), figures.agreement_plot(results.summary)]
        blocks.append(_agreement_table(results.agreement[results.agreement["shift"].isna()]))
    method = [METHOD, INTERVALS.format(100 * audit.settings.fpr)]
    return Section("stress", "Stress test", findings, blocks, method)


def _sentences(context: Context, shift: Shift, model: AnyModel, results: Results) -> Iterator[str]:
    rows, seed = pooled(where(results.summary, model=model.name)), model.seeds[0]
    auc = estimate(one(rows, metric="auc", test="source"))
    tested = tested_name(context.study, model.name, shift.key)
    yield f"On {source_of(shift)}, the model “{tested}” has AUC {auc}."
    for name, forecast in where(rows, test="counterfactual").groupby("generator", sort=False):
        statement = f"for {target_of(shift)} from the generator “{name}”: {_changes(forecast)}"
        if pd.notna(reason := forecast["unreliable"].iloc[0]):
            yield f"Unreliable forecast {statement}. It is unreliable because {reason}."
            continue
        yield f"Forecast {statement}."
        closed = one(results.realism, model=model.name, seed=seed, generator=name)
        if pd.notna(closed["value"]):
            share = estimate(closed, PERCENT)
            yield f"In its features, the edit closes {share} of the distance to the target."
        if where(results.checks, generator=name, metric="label_drift")["value"].isna().any():
            yield UNCHECKED_DRIFT
    if (real := where(rows, test="real"))["n"].any():
        yield f"On real images of {target_of(shift)}, {_changes(real)}."
    else:
        yield "The target has no labelled test image, so no real score can confirm the forecast."


def _changes(rows: pd.DataFrame) -> str:
    auc, fpr = (estimate(one(rows, metric=f"{score}_change"), SIGNED) for score in ("auc", "fpr"))
    return f"AUC changes by {auc} and the false-positive rate by {fpr}"


def _check_blocks(checks: pd.DataFrame) -> Iterator[Block]:
    cells = []
    for _, row in checks.iterrows():
        title, side, style = MEASURES[row["metric"]]
        name = title.format(row["attribute"])
        limit = f"{side} {number(row['limit'], style)}" if pd.notna(row["limit"]) else ""
        cells.append([row["generator"], name, estimate(row, style), limit, row["verdict"]])
    caption = "The limits are our own, and catch gross failures. Too faint an edit can pass them."
    yield Table(caption, ["Generator", "Check", "Measured", "Limit", "Verdict"], cells)
    if checks["attribute"].isna().all():
        yield Text("No other attribute was checked for drift. To check one, add it to the graph.")


def _model_blocks(context: Context, shift: Shift, model: AnyModel, own: Results) -> Iterator[Block]:
    settings, rows = context.study.stress, pooled(where(own.summary, model=model.name))
    seeds_note = f", the mean of {len(model.seeds)} seeds" if len(model.seeds) > 1 else ""
    tested = tested_name(context.study, model.name, shift.key)
    about = {"model": model.name, "check": "forecast", "subject": shift.key}
    yield Heading(f"{title_of(shift)}: “{tested}”{seeds_note}", about)
    for name, reason in rows[["generator", "unreliable"]].dropna().drop_duplicates().to_numpy():
        yield Caution(f"The forecast of “{name}” is unreliable: {reason}.")
    yield figures.changes_plot(rows)
    yield _scores_table(rows)
    is_grey = context.images.shape[1] == 1
    yield from figures.perturbation_plots(rows, settings.perturbations, is_grey)
    if edits := context.study.edits:
        cells = [[name, *_cells(where(rows, test=custom_name(name)), PLOTTED)] for name in edits]
        caption = "The change from the source under the study's own edits."
        yield Table(caption, ["Edit", *PLOTTED.values()], cells)
    prevalence = pooled(where(own.prevalence, model=model.name))
    yield _prevalence_table(prevalence, settings.prevalence_drop)
    first_run = partial(where, model=model.name, seed=model.seeds[0])
    label = f"“{tested}” (seed {model.seeds[0]})" if len(model.seeds) > 1 else f"“{tested}”"
    yield figures.components_plot(first_run(own.components), first_run(own.realism), label)
    for store in own.stores:
        yield figures.flip_gallery(context, first_run(own.flips), store, label)


def _cells(rows: pd.DataFrame, metrics: Iterable[str]) -> list[str]:
    return [estimate(one(rows, metric=metric), CHANGE) for metric in metrics]


def _scores_table(summary: pd.DataFrame) -> Table:
    def cell(rows: pd.DataFrame, metric: str, style: str) -> str:
        matches = where(rows, metric=metric)
        return estimate(matches.iloc[0], style) if len(matches) else ""

    tests = main_tests(summary)
    columns = tests.values()
    lines = [["Images", *(f"{rows['n'].iloc[0]:,}" for rows in columns)]]
    for score, name in SCORES.items():
        cells = (cell(r, f"{score}_change", CHANGE) or cell(r, score, ".3f") for r in columns)
        lines.append([name, *cells])
    lines.append(["Decisions flipped", *(cell(rows, "flipped", PERCENT) for rows in columns)])
    caption = (
        "The source's scores, and the change under each test. Calibration error is biased upwards "
        "on few images, so compare it only between sets of equal size."
    )
    return Table(caption, ["Score", *tests], lines)


def _prevalence_table(prevalence: pd.DataFrame, drop: float) -> Table:
    metrics = {f"{score}_change": SCORES[score] for score in ("accuracy", "calibration_error")}
    cells = [
        [label, mix.replace("_", " "), *_cells(rows, metrics)]
        for label, test_rows in main_tests(prevalence).items()
        for mix, rows in test_rows.groupby("prevalence", sort=False)
    ]
    caption = (
        f"The change from the source if {drop:.0%} of the positives or negatives were also "
        "removed. With two classes, prevalence moves none of the other scores."
    )
    return Table(caption, ["Images", "Prevalence", *metrics.values()], cells)


def _agreement_table(overall: pd.DataFrame) -> Table:
    """Shows each classical test only at the strength that forecasts best."""
    cells = []
    for score in ("auc", "fpr"):
        rows = where(overall, score=f"{score}_change")
        errors = where(rows, metric="mae").sort_values("value", kind="stable")
        is_best = ~errors["test"].str.replace("=.*", "", regex=True).duplicated()
        for _, error in errors[errors["test"].isin(TEST_LABELS) | is_best].iterrows():
            test_rows = where(rows, **error[["test", "generator"]].dropna())
            correlations = (one(test_rows, metric=name) for name in ("pearson", "kendall"))
            shown = (estimate(r) if pd.notna(r["value"]) else "\N{EN DASH}" for r in correlations)
            cells.append([score.upper(), label_of(error), estimate(error, ".3f"), *shown])
    caption = (
        f"Predicted against real changes, over {count(overall['n'].max(), 'point')}, the best "
        "first. Each classical test is shown at its best strength, which is known only in "
        "hindsight. The real changes are noisy themselves, and points that share a model or shift "
        "are not independent. A correlation needs three points, and a forecast that varies."
    )
    header = ["Change in", "Test", "Mean error", "Pearson's r", "Kendall's tau"]
    return Table(caption, header, cells)


SECTIONS = Sections(section)
