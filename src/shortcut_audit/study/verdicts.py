"""Joins the findings of a study's audits, so that each model gets one verdict."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_audit.audits.audit import NEEDS_A_SHIFT, Layout
from shortcut_audit.audits.mendable import causes_of, with_repair_calls
from shortcut_audit.audits.registry import checks_of
from shortcut_audit.audits.repair.config import WithoutModel
from shortcut_audit.audits.repaired import has_new_weights, repaired_name
from shortcut_audit.core.checks import COVERAGE, Check
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import DECIDING, Finding, Unexamined, ranked, unexamined_table
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.storage import load
from shortcut_audit.core.wording import where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.corrections import correction_findings
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.data.doubts import UNUSED_SPLIT
from shortcut_audit.models.config import Model
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.study.schema import Study

GUESSED = Check("guessed", "Guessed settings", role="data")
MAY_BE_OURS = " The fault may be ours, since settings of the model are guessed."
MAKE_POSSIBLE = "To examine this, run a study with such models and data."
# Spells out the call or the command that frees a model from some causes.
RepairCall = Callable[[str, list[str]], str]
NOT_REVIEWED = "The model was not reviewed, so nothing shows whether it works alike everywhere."


def as_repaired(study: Study, folder: Path) -> Study:
    """Returns the study without its repaired model, if the repair has given no new weights."""
    if not (study.repair and study.repaired):
        return study
    (old,) = study.repaired.values()
    if has_new_weights(folder / "repair" / old.name / "recipe.json"):
        return study
    return study.model_copy(update={"repair": study.repair.part(WithoutModel)})


def load_results(study: Study, folder: Path) -> dict[str, Any]:
    """Opens the results of each planned audit in a study's folder of results."""

    def located(layout: Layout) -> Any:
        if isinstance(layout, Mapping):
            # Stored results may lack a newer table, which then has its default.
            places = {name: located(part) for name, part in layout.items()}
            return {
                n: own for n, own in places.items() if not isinstance(own, Path) or own.exists()
            }
        return folder / layout if isinstance(layout, str) else list(map(located, layout))

    return {
        audit.name: load(checks_of(audit.name).results, located(audit.layout))
        for audit in study.planned
    }


def study_result(
    study: Study,
    cohort: Cohort,
    results: Mapping[str, Any],
    skipped: Iterable[Unexamined] = (),
    repair_call: RepairCall | None = None,
) -> AuditResult:
    """Gives each model its verdict. `results` maps each planned audit's name to its results."""
    parts = [
        AuditResult(cohort.findings, unexamined_table([])),
        AuditResult.of(correction_findings(cohort, study.corrections)),
        *(checks_of(own.name).evaluate(own, cohort, results[own.name]) for own in study.planned),
        AuditResult.of([*_guesses(study), *_gaps(study)], [*skipped, *_always_open(study)]),
    ]
    result = joined(study, parts)
    if not repair_call:
        return result
    models = result.findings.groupby("model", sort=False)
    advised = (_advised(study, cohort, results, own, repair_call) for _, own in models)
    return replace(result, findings=pd.concat(advised))


def _advised(
    study: Study,
    cohort: Cohort,
    results: Mapping[str, Any],
    findings: pd.DataFrame,
    call: RepairCall,
) -> pd.DataFrame:
    """Gives one model's findings the call of a repair, unless that repair has been made."""
    name, causes, removed = findings["model"].iloc[0], causes_of(findings), list[str]()
    if study.audited[name] not in study.runnable:
        causes = causes[causes.isin(cohort.attributes.columns) & cohort.tasks[0].is_binary]
    old = study.repair and (study.repair.model or study.models[0].name)
    if old and name in (old, repaired_name(old)):
        recipe = results["repair"].recipe
        # The repaired model's candidates are not those that the old one has under their names.
        is_new = ~causes.isin(recipe.causes) & ~causes.map(is_candidate).astype(bool)
        causes = causes[is_new & (name != old or not recipe.new_weights)]
        name, removed = old, recipe.causes if recipe.recommended else []
    return with_repair_calls(findings, causes, lambda names: call(name, [*removed, *names]))


def joined(study: Study, parts: Sequence[AuditResult]) -> AuditResult:
    """Makes one result of the parts, in which each finding names its model."""
    names = list(study.audited)
    findings = _with_shared_causes([_for_each_model(part.findings, names) for part in parts])
    findings = findings.iloc[findings["model"].map(names.index).argsort(kind="stable")]
    unexamined = pd.concat([part.unexamined for part in parts], ignore_index=True)
    summary = pd.concat([part.summary for part in parts], ignore_index=True)
    tables = {name: table for part in parts for name, table in part.tables.items()}
    return AuditResult(ranked(_for_these_models(study, findings)), unexamined, summary, tables)


def _for_these_models(study: Study, findings: pd.DataFrame) -> pd.DataFrame:
    """Applies what the study says of each model: what it was trained on, and what is guessed."""
    for name, model in study.audited.items():
        is_own = findings["model"] == name
        if isinstance(model, Model) or model.held_out:
            findings = findings[~is_own | (findings["check"] != UNUSED_SPLIT.name)]
        if isinstance(model, ExternalModel) and model.open_guesses:
            has_failed = is_own & (findings["verdict"] == "fail") & (findings["role"] == "model")
            reasons = findings["reason"].mask(has_failed, findings["reason"] + MAY_BE_OURS)
            findings = findings.assign(reason=reasons)
    return findings


def _for_each_model(findings: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A finding that names no model applies to every model."""
    filled = (where(findings.fillna({"model": name}), model=name) for name in names)
    return pd.concat(filled, ignore_index=True)


def _with_shared_causes(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stacks the findings, and gives each the cause that another audit has found for its subject.

    Of an attribute, the first audit says it: a shift in the site is part of the problem that the
    review calls `site or scanner`. Of a candidate, the last says it: one that the review has judged
    may be a part of a problem that discovery names.
    """
    findings = parts[-1].head(0)
    for part in parts:
        findings = pd.concat([findings, _with_causes_of(findings, part)], ignore_index=True)
    is_factor = findings["subject"].fillna("").map(is_candidate).astype(bool)
    return _with_causes_of(findings[is_factor].iloc[::-1], findings)


def _with_causes_of(others: pd.DataFrame, findings: pd.DataFrame) -> pd.DataFrame:
    """Replaces each cause that is a subject of the `others` by the first cause that they give."""
    causes = others[others["verdict"] != "pass"].groupby(["model", "subject"])["cause"].first()
    shared = [causes.get((model, own), own) for model, own in findings[["model", "cause"]].values]
    return findings.assign(cause=findings["cause"].mask(findings["role"].isin(DECIDING), shared))


def _guesses(study: Study) -> Iterator[Finding]:
    for name, model in study.audited.items():
        if isinstance(model, ExternalModel) and model.open_guesses:
            reason = (
                f"The study only guesses the model's {listing(model.open_guesses, quote=False)}, "
                "so the scores may be those of another function than yours."
            )
            advice = (
                "Give `known` scores, one of them far from 0 and 1. Or check the keys that "
                "`guessed` lists, and delete it."
            )
            yield GUESSED.finding("inconclusive", reason, advice=advice).about(model=name)


def _gaps(study: Study) -> Iterator[Finding]:
    """A model cannot pass without the review, or without a check that the study asks for."""
    for audit in (own for own in study.all_audits if own.name not in study.planned_audits):
        if audit.is_decisive:
            advice = f"Add `{audit.name}` to `audits`."
            yield COVERAGE.finding("inconclusive", NOT_REVIEWED, advice=advice)
        elif audit.judges_models and audit.name in (study.audits or []):
            reason = f"The audit {audit.name} was asked for, and skipped: it {audit.skip_reason}"
            advice = f"{MAKE_POSSIBLE} Or remove `{audit.name}` from `audits`, to go without it."
            yield COVERAGE.finding("inconclusive", reason, audit.name, advice=advice)


def skipped_audits(study: Study) -> Iterator[Unexamined]:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for audit in study.all_audits if study.needs_images else []:
        if audit.title and audit.name not in study.planned_audits:
            key = f"the section `{audit.name}`" if study.audits is None else "it to `audits`"
            reason = "was not asked for.", f"Add {key}."
            if audit.missing_requirement == NEEDS_A_SHIFT:
                reason = "needs a shift between domains.", "Add one to `shifts`."
            elif audit.skip_reason:
                reason = audit.skip_reason, MAKE_POSSIBLE
            by_reason.setdefault(reason, []).append(f"{audit.title} (`{audit.name}`)")
    for (explanation, advice), titles in by_reason.items():
        listed, subject = ", ".join(titles), "each" if len(titles) > 1 else "it"
        yield Unexamined(f"{listed[0].upper()}{listed[1:]}: {subject} {explanation}", advice)


def _always_open(study: Study) -> Iterator[Unexamined]:
    if not (study.requirements.sensitivity or study.requirements.specificity):
        what = "Whether the model's sensitivity and specificity are enough for its use."
        yield Unexamined(what, "State the minimum of each in `requirements`.")
    yield Unexamined(
        "Anything that these images and attributes do not show. This is not external validation.",
        "Test the model on labelled images from the hospital that will use it.",
    )
