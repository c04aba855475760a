"""Estimates a model's performance at a new site from two data frames."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from shortcut_audit.api.calls import checked
from shortcut_audit.api.tables import ScoreTable, required_frame, with_attributes
from shortcut_audit.audits.alignment.blocks import estimate_section
from shortcut_audit.audits.alignment.config import Expectation
from shortcut_audit.audits.alignment.criteria import judged
from shortcut_audit.audits.alignment.estimation import Estimator
from shortcut_audit.audits.alignment.problem import Domain, DomainShift
from shortcut_audit.audits.alignment.results import Results
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.blocks import Section
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.findings import Unexamined, unexamined_table
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import value_key
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.frames import as_plain, group_numbers, grouped
from shortcut_audit.data.levels import as_text
from shortcut_audit.data.tables.columns import errors_about, keys_of
from shortcut_audit.data.units import Units
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.report.page import section_page
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import joined

ONLY_ESTIMATED = Unexamined(
    "Whether the model is good enough on the reference, and works alike for all patients.",
    "Give the reference to `audit_predictions`.",
)
SENTENCES = {
    "fail": "will not work at the new site as it does on the reference",
    "inconclusive": "is not shown to work at the new site, nor to fail there",
    "pass": "works at the new site about as it does on the reference",
}


@dataclass(frozen=True)
class SiteCall:
    """The reference and the site of `estimate_performance` or `monitor`, once they are read."""

    study: Study
    reference: ScoreTable
    cohort: Cohort
    classifier: Classifier
    # The site's frame, with its scores, and with its `patient` and any unit as `rows`.
    frame: pd.DataFrame
    scores: Floats
    rows: pd.DataFrame

    @classmethod
    def of(cls, call: SimpleNamespace, name: str, expected: Expectation) -> Self:
        """The argument of this `name` has the site's images, which are read as the reference's."""
        reference = ScoreTable.of(call, "reference", call.scores)
        study = reference.study(call, {"name": str(call.name)})
        if (frame := required_frame(call, name)).empty:
            raise AuditError(f"`{name}` is empty. Give a row for each image of the site.")
        cohort, (classifier,) = reference.read(study)
        for stated in (study.requirements, expected):
            stated.require_known(cohort.tasks, classifier.may_mean_first(cohort))
        # An image is known by its index, or by its position where the index has repeats.
        frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
        needed = [np.ones(len(frame), bool)] * len(cohort.tasks)
        with errors_about(f"`{name}`"):
            site = replace(reference, frame=with_attributes(frame, call.attributes))
            adapter, outputs = site.outputs(study.external[0], site.scores[0], cohort, {}, needed)
            adapter.require_as_declared(outputs)
            scores = adapter.probabilities(outputs)
            patients, units = grouped(site.patients, site.units, site.aggregate)
        rows = pd.DataFrame({"patient": patients, **units})
        return cls(study, reference, cohort, classifier, site.frame, scores, rows)

    def result(self, *parts: AuditResult) -> AuditResult:
        return joined(self.study, [AuditResult(self.cohort.findings, unexamined_table([])), *parts])


def estimated(call: SimpleNamespace) -> AuditResult:
    expected = checked(Expectation, {"prevalence": call.prevalence, "width": call.width})
    site = SiteCall.of(call, "target", expected)
    study = site.study
    estimator = Estimator(expected, study.requirements, study.limits, study.seed)
    found = estimator.estimate(_shifts(site, as_plain(call.labels)), model=site.classifier.name)
    result = site.result(judged(found, {}, study.limits), AuditResult.of([], [ONLY_ESTIMATED]))
    tables = {name: getattr(found, name) for name in ("changes", "worklist", "prevalences")}
    return replace(result, summary=found.summary, tables=tables, render=partial(_page, found))


def _shifts(site: SiteCall, labels: Any) -> Iterator[DomainShift]:
    cohort, classifier = site.cohort.by_unit, site.classifier.by_unit(site.cohort)
    index, groups = site.frame.index, group_numbers(site.rows["patient"])
    units = Units.of(site.rows, classes=cohort.tasks[0].classes)
    first, probabilities = units.is_first, units.scores(site.scores, cohort.has_tasks)
    for task, column in zip(classifier.tasks(cohort), site.reference.labels, strict=True):
        cases = EvaluationSet.of(cohort, task, site.study.seed, [])
        known = cohort.task_scores(classifier.scores, task)[cases.index]
        returned = units.labels(given_labels(labels, column, task, index), task)
        scores = cohort.task_scores(probabilities, task)
        reference = Domain(cases.index, cases.groups, cases.labels, known)
        target = Domain(index[first], groups[first], returned[first], scores[first])
        yield DomainShift(task, reference, target)


def given_labels(
    labels: Any, label: Hashable, task: Task, index: pd.Index, name: str = "`labels`"
) -> Integers:
    """Each target image's class, or -1."""
    if labels is None or (isinstance(labels, pd.DataFrame) and task.name and label not in labels):
        return np.full(len(index), -1)
    cells = labels.get(label) if isinstance(labels, pd.DataFrame) else labels
    if not isinstance(cells, pd.Series) or (task.name and cells is labels):
        raise AuditError(
            f"`labels` is a frame with the column {label!r}, or for one task a Series. Its "
            "index is the worklist's `sample_id`."
        )
    texts = as_text(cells).dropna()
    if len(stray := texts.index[texts.index.duplicated() | ~texts.index.isin(index)]):
        raise AuditError(
            f"The index of `labels` has {listing(stray, 3)}, which is repeated or is not in that "
            "of `target`. Index the labels by the worklist's `sample_id`."
        )
    numbers = pd.Index(map(value_key, task.classes)).get_indexer(keys_of(texts))
    if (numbers < 0).any():
        raise AuditError(
            f"{name} has {listing(texts[numbers < 0].unique(), 3)}. Use {listing(task.classes)}, "
            "or NaN for an image without a label."
        )
    return pd.Series(numbers, texts.index).reindex(index, fill_value=-1).to_numpy(np.intp)


def _page(found: Results, result: AuditResult) -> str:
    return estimated_page(result, f"{SENTENCES[result.verdict]}.", estimate_section(found, {}))


def estimated_page(result: AuditResult, predicate: str, section: Section) -> str:
    (model,) = result.verdicts
    findings = result.findings.assign(
        title=result.findings["title"] + (": " + result.findings["task"]).fillna(""),
        cause=result.findings["task"].fillna(result.findings["class_name"]),
        task=None,
    )
    sentence = f"The model “{model}” {predicate}"
    return section_page(replace(result, findings=findings), sentence, section)
