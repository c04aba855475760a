"""What a repair needs of the data and of the model, and its findings, which decide no verdict."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.audits.protocol import Checks
from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.causes import Audited, Causes
from shortcut_audit.audits.repair.config import TABLES
from shortcut_audit.audits.repair.criteria import gate_finding, repair_finding
from shortcut_audit.audits.repair.results import Results
from shortcut_audit.audits.repair.splits import Splits, with_independent_groups
from shortcut_audit.audits.repaired import PERTURBATION
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.findings import Finding, Unexamined
from shortcut_audit.core.results import AuditResult
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import FACTS

if TYPE_CHECKING:
    from shortcut_audit.models.torch_classifier import TorchClassifier


def evaluate(audit: RepairAudit, cohort: Cohort, results: Results) -> AuditResult:
    owner, limits = audit.result_name, audit.study.limits
    findings, unexamined = list[Finding](), list[Unexamined]()
    for task, recipe, own in results.by_task():
        gate = gate_finding(own.comparison, limits) if recipe.recommended else None
        both = repair_finding(audit.model_name, recipe, own, limits), gate
        findings += (finding.about(model=owner, task=task) for finding in both if finding)
        unexamined += (
            Unexamined(why, "Then repair again.", owner, task) for why in recipe.left_out
        )
    tables = {name: getattr(results, name) for name in TABLES}
    tables["repair"] = tables.pop("summary")
    return replace(AuditResult.of(findings, unexamined), tables=tables)


def problems(audit: RepairAudit, cohort: Cohort) -> list[str]:
    plan, messages = audit.plan, list[str]()
    # The facts of the files and the failing perturbations are not known before the run.
    unknown = {*FACTS, PERTURBATION} - set(cohort.attributes)
    names = [name for name in plan.settings.named if name not in unknown]
    with problems_in(messages):
        causes = Causes.of(names, cohort, cohort.tasks[0], Audited(), plan)
        if not cohort.has_tasks:
            samples = with_independent_groups(cohort)
            splits = Splits.of(samples, plan.divides_the_test_split, plan.is_trained)
            splits = replace(splits, fine_tunes=plan.settings.fine_tunes)
            messages += splits.shortages(splits.levels(cohort, causes.recorded))
    return messages


def try_model(
    audit: RepairAudit, name: str, classifier: "TorchClassifier", images: NDArray[np.uint8]
) -> None:
    from shortcut_audit.audits.repair.last_layer import LastLayer
    from shortcut_audit.data.conditions import Condition

    has_many_classes = len(classifier.description.classes) > 2 and not classifier.has_tasks
    if name == audit.model_name and (audit.needs_weights or has_many_classes):
        count = classifier.cases.count if classifier.cases else len(images)
        LastLayer.of(classifier, Condition(images, np.arange(count)))


CHECKS = Checks(Results, evaluate, problems, try_model)
