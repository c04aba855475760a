"""The stress test's section: each shift's checks, and then each model's forecast."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.audits.stress.audit import StressAudit
from shortcut_audit.audits.stress.report.agreement import agreement_blocks
from shortcut_audit.audits.stress.report.forecast import (
    changes_plot,
    custom_edits_table,
    perturbation_curves,
    prevalence_table,
    scores_table,
)
from shortcut_audit.audits.stress.report.galleries import artefact_gallery, flip_gallery
from shortcut_audit.audits.stress.report.trust import check_blocks, overlay
from shortcut_audit.audits.stress.results import Results
from shortcut_audit.core.blocks import Block, Caution, Heading, Section
from shortcut_audit.core.wording import PERCENT, SIGNED, estimate, one, pooled, where
from shortcut_audit.data.config.shifts import Shift, source_of, target_of, title_of
from shortcut_audit.models.config import Model
from shortcut_audit.models.external.config import ExternalModel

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


def section(audit: StressAudit, context: Context, results: Results) -> Section:
    study, findings = context.study, list[str]()
    blocks: list[Block] = []
    for shift in study.shifts:
        shift_results = results.of(shift)
        findings += [_finding(context, shift, model, shift_results) for model in study.runnable]
        blocks += _shift_blocks(audit, context, shift, shift_results)
    method = [METHOD, INTERVALS.format(100 * audit.settings.fpr)]
    return Section("stress", "Stress test", findings, blocks + agreement_blocks(results), method)


def _shift_blocks(
    audit: StressAudit, context: Context, shift: Shift, results: Results
) -> Iterator[Block]:
    yield Heading(f"{title_of(shift)}: checks of the counterfactuals")
    yield from check_blocks(results.checks)
    yield from (artefact_gallery(context, results.artefacts, store) for store in results.stores)
    for model in context.study.runnable:
        rows, first_seed = (
            pooled(where(results.summary, model=model.name)),
            {"model": model.name, "seed": model.seeds[0]},
        )
        seeds_note = f", the mean of {len(model.seeds)} seeds" if len(model.seeds) > 1 else ""
        yield Heading(f"{title_of(shift)}: “{model.name}”{seeds_note}")
        for generator, reason in (
            rows[["generator", "unreliable"]].dropna().drop_duplicates().to_numpy()
        ):
            yield Caution(f"The forecast of “{generator}” is unreliable: {reason}.")
        yield from (changes_plot(rows), scores_table(rows))
        yield from perturbation_curves(
            rows, audit.settings.perturbations, context.images.shape[1] == 1
        )
        yield from custom_edits_table(rows, context.study.edits)
        yield prevalence_table(
            pooled(where(results.prevalence, model=model.name)), audit.settings.prevalence_drop
        )
        label = context.model_label(model.name, model.seeds[0])
        yield overlay(
            where(results.components, **first_seed), where(results.realism, **first_seed), label
        )
        yield from (
            flip_gallery(context, where(results.flips, **first_seed), store, label)
            for store in results.stores
        )


def _finding(context: Context, shift: Shift, model: Model | ExternalModel, results: Results) -> str:
    rows, seed = pooled(where(results.summary, model=model.name)), model.seeds[0]
    auc = estimate(one(rows, metric="auc", test="source"))
    sentences = [f"Trained on {source_of(shift)}, the model “{model.name}” has AUC {auc} there."]
    if isinstance(model, ExternalModel):
        sentences = [f"On {source_of(shift)}, the model “{model.name}” has AUC {auc}."]
    for generator, forecast_rows in where(rows, test="counterfactual").groupby(
        "generator", sort=False
    ):
        failure_reason = forecast_rows["unreliable"].iloc[0]
        kind = "Forecast" if pd.isna(failure_reason) else "Unreliable forecast"
        sentences.append(
            f"{kind} for {target_of(shift)} from the generator “{generator}”: "
            f"{_changes(forecast_rows)}."
        )
        closed = one(results.realism, model=model.name, seed=seed, generator=generator)
        checks = where(results.checks, generator=generator, metric="label_drift")
        if pd.notna(failure_reason):
            sentences.append(f"It is unreliable because {failure_reason}.")
            continue
        if pd.notna(closed["value"]):
            sentences.append(
                f"In the features of {context.model_label(model.name, seed)}, the edit closes "
                f"{estimate(closed, PERCENT)} of the distance to the target."
            )
        sentences += [UNCHECKED_DRIFT] * int(checks["value"].isna().sum())
    real = where(rows, test="real")
    sentences.append(
        f"On real images of {target_of(shift)}, {_changes(real)}."
        if real["n"].any()
        else "The target has no labelled test image, so no real score can confirm the forecast."
    )
    return " ".join(sentences)


def _changes(rows: pd.DataFrame) -> str:
    auc, fpr = (estimate(one(rows, metric=f"{score}_change"), SIGNED) for score in ("auc", "fpr"))
    return f"AUC changes by {auc} and the false-positive rate by {fpr}"


SECTIONS = Sections(section)
