"""The stress test: for each shift its checks, and then each model's forecast."""

from collections.abc import Iterator, Sequence

import pandas as pd

from shortcut_audit.core.wording import PERCENT, SIGNED, estimate, one, pooled, where
from shortcut_audit.generators.store import Store
from shortcut_audit.report.blocks import Block, Caution, Heading, Section, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.sections.stress.agreement import agreement_blocks
from shortcut_audit.report.sections.stress.forecast import (
    changes_plot,
    perturbation_curves,
    prevalence_table,
    scores_table,
)
from shortcut_audit.report.sections.stress.galleries import artefact_gallery, flip_gallery
from shortcut_audit.report.sections.stress.trust import check_blocks, overlay
from shortcut_audit.report.sections.stress.view import Tables
from shortcut_audit.study.finished import Finished
from shortcut_audit.study.models import Model
from shortcut_audit.study.shifts import Shift, source_of, target_of, title_of

METHOD = (
    "A model is trained on the source alone, unless it came finished. "
    "The forecast is its score on the source's test "
    "images redrawn as the target, less its score on their null edits. It shows what the change of "
    "appearance does. The real target also has other patients, whose effect no edit forecasts, so "
    "a forecast is not external validation."
)
UNCHECKED_DRIFT = (
    "For lack of labels from the target, nothing rules out that the edit paints in a class that is "
    "commoner there."
)
INTERVALS = (
    "Intervals express sampling error only: which patients were tested, and for a mean over seeds "
    "the chance in training. They do not hold the generator's error. The frozen threshold gives at "
    "most {:.3g}% false positives on the source's validation images, and is then kept; a model "
    "that declares its own keeps that. All scores "
    "are weighted to the source's mix of classes."
)


def stress_section(context: Context, tables: Tables, stores: Sequence[Store]) -> Section:
    study, findings = context.study, list[str]()
    blocks: list[Block] = [Text(METHOD), Text(INTERVALS.format(100 * study.stress.fpr))]
    for shift in study.shifts:
        own, made = tables.of(shift), [s for s in stores if s.intervention == shift.key]
        findings += [_finding(context, shift, model, own) for model in study.runnable]
        blocks += _shift_blocks(context, shift, own, made)
    return Section("stress", "Stress test", findings, blocks + agreement_blocks(tables))


def _shift_blocks(
    context: Context, shift: Shift, tables: Tables, stores: Sequence[Store]
) -> Iterator[Block]:
    yield Heading(f"{title_of(shift)}: checks of the counterfactuals")
    yield from check_blocks(tables.checks)
    yield from (artefact_gallery(context, tables.artefacts, store) for store in stores)
    for model in context.study.runnable:
        rows, first = (
            pooled(where(tables.summary, model=model.name)),
            {"model": model.name, "seed": model.seeds[0]},
        )
        over = f", the mean of {len(model.seeds)} seeds" if len(model.seeds) > 1 else ""
        yield Heading(f"{title_of(shift)}: {model.name}{over}")
        for generator, doubt in (
            rows[["generator", "unreliable"]].dropna().drop_duplicates().to_numpy()
        ):
            yield Caution(f"The forecast of {generator} is unreliable: {doubt}.")
        yield from (changes_plot(rows), scores_table(rows))
        yield from perturbation_curves(rows, context.study.stress.perturbations)
        yield prevalence_table(
            pooled(where(tables.prevalence, model=model.name)), context.study.stress.prevalence_drop
        )
        label = context.model_label(model.name, model.seeds[0])
        yield overlay(where(tables.components, **first), where(tables.realism, **first), label)
        yield from (
            flip_gallery(context, where(tables.flips, **first), store, label) for store in stores
        )


def _finding(context: Context, shift: Shift, model: Model | Finished, tables: Tables) -> str:
    rows, seed = pooled(where(tables.summary, model=model.name)), model.seeds[0]
    auc = estimate(one(rows, metric="auc", test="source"))
    sentences = [f"Trained on {source_of(shift)}, {model.name} has AUC {auc} there."]
    if isinstance(model, Finished):
        sentences = [f"On {source_of(shift)}, {model.name} has AUC {auc}."]
    for generator, own in where(rows, test="counterfactual").groupby("generator", sort=False):
        doubt = own["unreliable"].iloc[0]
        kind = "Forecast" if pd.isna(doubt) else "Unreliable forecast"
        sentences.append(f"{kind} for {target_of(shift)} from {generator}: {_changes(own)}.")
        closed = one(tables.realism, model=model.name, seed=seed, generator=generator)
        checks = where(tables.checks, generator=generator, metric="label_drift")
        if pd.notna(doubt):
            sentences.append(f"It is unreliable because {doubt}.")
            continue
        if pd.notna(closed["value"]):
            sentences.append(
                f"As {context.model_label(model.name, seed)} sees the images, the edit closes "
                f"{estimate(closed, PERCENT)} of the distance to the target."
            )
        sentences += [UNCHECKED_DRIFT] * len(where(checks, verdict="inconclusive"))
    real = where(rows, test="real")
    sentences.append(
        f"On real images of {target_of(shift)}, {_changes(real)}."
        if real["n"].any()
        else "The target has no labelled test image, so no real score can confirm this."
    )
    return " ".join(sentences)


def _changes(rows: pd.DataFrame) -> str:
    auc, fpr = (estimate(one(rows, metric=f"{score}_change"), SIGNED) for score in ("auc", "fpr"))
    return f"AUC changes by {auc} and the false-positive rate by {fpr}"
