"""What a comparison needs of the data, and its part of the findings."""

from collections.abc import Iterator

import numpy as np

from shortcut_audit.audits.compare.audit import CompareAudit
from shortcut_audit.audits.gate.allowances import cells_of
from shortcut_audit.audits.gate.config import AcceptedLoss
from shortcut_audit.audits.gate.criteria import on_record
from shortcut_audit.audits.gate.findings import regressions, ungated
from shortcut_audit.audits.gate.results import Differences
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.errors import listing, problems_in, suggestion
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.text import value_key
from shortcut_audit.data.cohort import Cohort


def evaluate(audit: CompareAudit, cohort: Cohort, results: Differences) -> AuditResult:
    findings = [*regressions(results, audit.study.limits)]
    for model in dict.fromkeys(model for model, _ in audit.settings.pairs):
        losses = (own for own in audit.settings.accept if own.model in (None, model))
        findings += (on_record(loss).about(model=model) for loss in losses)
    return AuditResult.of(findings, ungated(results.gated))


def problems(audit: CompareAudit, cohort: Cohort) -> list[str]:
    messages, gate = list[str](), audit.gate
    for name in gate.balance:
        with problems_in(messages):
            cohort.attribute(name)
    first, names = cohort.tasks[0], gate.among(list(cohort.attributes))
    known = cohort.outputs if cohort.has_tasks else [first.classes[n] for n in first.positives]
    for loss in gate.accept:
        with problems_in(messages):
            # Any of the tasks may have labels in the group, so every test image counts.
            every = np.zeros(len(cohort), np.intp)
            cases = EvaluationSet.of(cohort, first, 0, names, gate.targets, every)
            messages += _unknown_groups(cases, loss)
        if loss.of not in (None, *known):
            messages.append(
                f"`accept` names {loss.of!r}, which is no task or class that is compared. Name one "
                f"of {listing(known)}."
            )
    return messages


def _unknown_groups(cases: EvaluationSet, loss: AcceptedLoss) -> Iterator[str]:
    for name, level in loss.group.items():
        known = cells_of(cases, name)
        if value_key(level) not in map(value_key, known):
            yield (
                f"`accept` names {name} {level!r}, which is no group that is compared."
                f"{suggestion(level, known)} Name one of {listing(known or cases.levels)}."
            )


CHECKS = Checks(Differences, evaluate, problems)
