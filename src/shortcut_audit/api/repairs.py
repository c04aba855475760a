"""The calls that repair a model in memory, or find thresholds for a frame of scores."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from shortcut_audit.api.calls import INVALID, run_audits, without_markers
from shortcut_audit.api.tables import TableCall
from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.causes import Audited, found_causes
from shortcut_audit.audits.repair.checks import problems
from shortcut_audit.audits.repair.config import Repair, WithoutModel
from shortcut_audit.audits.repair.repairable import ANY_OTHER
from shortcut_audit.audits.repair.results import AppliedRepair, Outputs, Results
from shortcut_audit.audits.repair.run import repair_model
from shortcut_audit.audits.repaired import PERTURBATION, repaired_name
from shortcut_audit.core.errors import AuditError, require_none
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.settings import validated
from shortcut_audit.core.wording import where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.study.schema import Study

if TYPE_CHECKING:
    from shortcut_audit.api.images import ImageCall


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RepairResult(AuditResult):
    """The audit of the model to use from now on, with the repair's findings and tables.

    Attributes:
        recommended: Whether the repair has beaten the old model on patients that it never saw.
        model: A copy of your module, which has new weights only if those are recommended.
        threshold: The threshold to use with `model`, or a dictionary with one for each task. If
            the repair is a threshold for each level, it is a series under the attribute's values.
    """

    recommended: bool
    model: Callable[..., Any] | None
    threshold: Any


def repaired(call: "ImageCall", keys: Mapping[str, Any]) -> RepairResult:
    # A table of predictions does not wait for torch.
    from shortcut_audit.audits.repair.network import repair_network

    audit, model = _audit_of(call.study, keys), _copy_of(call.model)
    plan = audit.plan
    # Fine-tuning leaves gradients behind.
    worked_on = _copy_of(model) if plan.settings.fine_tunes else model
    with replace(call, model=worked_on).opened() as old:
        cohort, classifier = old.cohort, old.classifier
        _require_repairable(audit, cohort)
        whole = cache(lambda: run_audits(call.study, cohort, classifier))
        found = {}
        if not plan.settings.named or any(map(is_candidate, plan.settings.named)):
            found = run_audits(_without_edits(call.study), cohort, classifier)
        # The edits cost most of an audit, and matter only where no shortcut has been found.
        tasks = classifier.tasks(cohort)
        has_causes = any(found_causes(_audited(found), task, plan) for task in tasks)
        if PERTURBATION in plan.settings.named or not (plan.settings.named or has_causes):
            found = whole()
        members = found["discovery"].members if "discovery" in found else None
        outputs, tensors = repair_network(
            cohort, replace(classifier, members=members), _audited(found), plan, {}
        )
        if not tensors:
            ended = _ended(call.study, audit)
            results = whole() | {"repair": outputs}
            return _with_outputs(replace(old, study=ended).result(results), outputs, cohort, model)
    model.load_state_dict(tensors, strict=False)
    name, threshold = repaired_name(plan.model), outputs.recipe.threshold
    changes = {"name": name, "threshold": threshold, "known": {}}
    study = call.study.model_copy(update={"models": [audit.model.model_copy(update=changes)]})
    with replace(call, model=model, study=study).opened(outputs.divided["split"]) as new:
        results = run_audits(study, new.cohort, new.classifier) | {"repair": outputs}
    result = replace(new, study=_ended(study, audit)).result(results)
    return _with_outputs(result, outputs, cohort, model)


def recalibrated(call: TableCall, keys: Mapping[str, Any]) -> RepairResult:
    audit, cohort, classifier = _audit_of(call.study, keys), call.cohort, call.classifier
    _require_repairable(audit, cohort)
    found = run_audits(call.study, cohort, classifier)
    outputs, _ = repair_model(cohort, classifier, _audited(found), audit.plan)
    ended = replace(call, study=_ended(call.study, audit))
    return _with_outputs(ended.result(found | {"repair": outputs}), outputs, cohort, None)


def _audit_of(study: Study, keys: Mapping[str, Any]) -> RepairAudit:
    settings = validated(Repair, dict(keys), INVALID)
    audit = RepairAudit("repair", study.model_copy(update={"repair": settings}), settings)
    try:
        audit.validate()
    except ValueError as error:
        raise AuditError(f"{INVALID} {error}") from None
    return audit


def _require_repairable(audit: RepairAudit, cohort: Cohort) -> None:
    require_none(problems(audit, cohort), "The repair cannot run:")


def _copy_of(model: Any) -> Any:
    """A function shows no weights, so it is never changed and needs no copy."""
    if isinstance(model, list | tuple):
        return list(map(_copy_of, model))
    try:
        return copy.deepcopy(model) if hasattr(model, "state_dict") else model
    except Exception as error:  # It is the user's code.
        raise AuditError(
            f"A repair works on a copy of the model, and copy.deepcopy fails with {error!r}. Build "
            "the model anew, and load its weights."
        ) from error


def _without_edits(study: Study) -> Study:
    kinds = study.stress.perturbations
    none = type(kinds)(**{kind: [] for kind, _ in kinds})
    stress = study.stress.model_copy(update={"perturbations": none})
    review = study.review.model_copy(update={"heat_maps": 0})
    changes = {"stress": stress, "review": review, "edits": {}}
    return without_markers(study).model_copy(update=changes)


def _audited(found: Mapping[str, Any]) -> Audited:
    if not found:
        return Audited()
    findings = pd.concat(
        [own.findings for name, own in found.items() if name != "discovery"], ignore_index=True
    )
    candidates = found["discovery"].candidates if "discovery" in found else None
    return Audited(findings, found["review"].summary, candidates)


def _ended(study: Study, audit: RepairAudit) -> Study:
    """A call's result is about one model, which is the old one or the new one."""
    settings = audit.settings.part(WithoutModel).model_copy(update={"model": audit.model_name})
    return study.model_copy(update={"repair": settings})


def _with_outputs(
    result: AuditResult, outputs: Outputs, cohort: Cohort, model: Any
) -> RepairResult:
    recipe = outputs.recipe
    threshold: Any = recipe.threshold
    if len(outputs.thresholds):
        tasks = {name: _by_value(own, part, cohort) for name, own, part in outputs.by_task()}
        threshold = tasks.get(None, tasks)
    return RepairResult(
        **vars(result), recommended=bool(recipe.recommended), model=model, threshold=threshold
    )


def _by_value(recipe: AppliedRepair, results: Results, cohort: Cohort) -> pd.Series | float | None:
    """Puts each level's threshold under the caller's own values, so that they can look it up."""
    if results.thresholds.empty:
        return recipe.threshold
    thresholds = results.thresholds.set_index("level")["threshold"]
    values = cohort.attributes[list(recipe.attributes)].drop_duplicates()
    levels = []
    for name in values:
        own = pd.Series(cohort.levels(name)[values.index], dtype="str")
        is_balanced = own.isin(where(results.summary, attribute=name)["level"])
        levels.append(own.where(is_balanced, ANY_OTHER))
    names = map(" and ".join, zip(*levels, strict=True))
    return thresholds[list(names)].set_axis(values.set_index(list(values)).index).sort_index()
