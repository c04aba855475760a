"""Estimates a model's performance at a new site from two data frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.audits.new_site.checks import judged
from shortcut_audit.audits.new_site.config import Expectation
from shortcut_audit.audits.new_site.estimation import Estimator
from shortcut_audit.audits.new_site.problem import Domain, DomainShift
from shortcut_audit.audits.new_site.results import Results
from shortcut_audit.audits.review.frames import Frame, TaskSpec
from shortcut_audit.core.blocks import Page
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.findings import Unexamined, ranked, unexamined_table
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.metrics import Integers
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.text import value_key
from shortcut_audit.data.levels import as_text
from shortcut_audit.data.tables.columns import keys_of
from shortcut_audit.report.board import boards
from shortcut_audit.report.page import render_page

ONLY_ESTIMATED = Unexamined(
    "Whether the model is good enough on the reference, and works alike for all patients.",
    "Give the reference to `audit_predictions`.",
)
SENTENCES = {
    "fail": "will not work at the new site as it does on the reference",
    "inconclusive": "is not shown to work at the new site, nor to fail there",
    "pass": "works at the new site about as it does on the reference",
}


def new_site_result(
    model: str,
    reference: Frame,
    target: Any,
    labels: Any,
    specs: Sequence[TaskSpec],
    expected: Expectation,
    limits: Limits,
) -> AuditResult:
    if not isinstance(target, pd.DataFrame) or target.empty:
        raise AuditError("`target` is a pandas DataFrame, with a row for each image of the site.")
    shifts = list(_shifts(reference, target, labels, specs))
    expected.require_known([shift.task for shift in shifts])
    estimator = Estimator(expected, reference.requirements, limits, reference.seed)
    found = estimator.estimate(shifts, model=model)
    result = judged(found, {}, limits)
    unexamined = pd.concat([result.unexamined, unexamined_table([ONLY_ESTIMATED])])
    tables = {"changes": found.changes, "worklist": found.worklist}
    findings = ranked(result.findings), unexamined.reset_index(drop=True)
    return AuditResult(*findings, found.summary, tables, partial(_page, found))


def _shifts(
    reference: Frame, table: pd.DataFrame, labels: Any, specs: Sequence[TaskSpec]
) -> Iterator[DomainShift]:
    # An image is known by its index, or by its position where the index has repeats.
    table = table if table.index.is_unique else table.reset_index(drop=True)
    target = replace(reference, table=table)
    for spec, given in zip(specs, reference.tasks(specs), strict=True):
        cases, classes = given.cases, list(given.task.classes)
        try:
            scored = target.groups, target.probabilities(spec, classes)
        except AuditError as error:
            raise AuditError(f"`target`: {error}") from None
        yield DomainShift(
            given.task,
            Domain(cases.index, cases.groups, cases.labels, given.probabilities),
            Domain(table.index, scored[0], _numbers(labels, spec, table.index, classes), scored[1]),
        )


def _numbers(labels: Any, spec: TaskSpec, index: pd.Index, classes: list[str]) -> Integers:
    """Each target image's class, or -1."""
    if labels is None or (
        isinstance(labels, pd.DataFrame) and spec.name and spec.label not in labels
    ):
        return np.full(len(index), -1)
    cells = labels.get(spec.label) if isinstance(labels, pd.DataFrame) else labels
    if not isinstance(cells, pd.Series) or (spec.name and cells is labels):
        raise AuditError(
            f"`labels` is a frame with the column {spec.label!r}, or for one task a Series. Its "
            "index is the worklist's `sample_id`."
        )
    texts = as_text(cells).dropna()
    if len(stray := texts.index[texts.index.duplicated() | ~texts.index.isin(index)]):
        raise AuditError(
            f"The index of `labels` has {listing(stray, 3)}, which is repeated or is not in that "
            "of `target`. Index the labels by the worklist's `sample_id`."
        )
    numbers = pd.Index(map(value_key, classes)).get_indexer(keys_of(texts))
    if (numbers < 0).any():
        raise AuditError(
            f"`labels` has {listing(texts[numbers < 0].unique(), 3)}. Use {listing(classes)}, or "
            "NaN for an image without a label."
        )
    return pd.Series(numbers, texts.index).reindex(index, fill_value=-1).to_numpy(np.intp)


def _page(found: Results, result: AuditResult) -> str:
    # It imports Matplotlib, which an estimate does not wait for.
    from shortcut_audit.audits.new_site.section import new_site_section

    (model,) = result.verdicts
    findings = result.findings.assign(
        title=result.findings["title"] + (": " + result.findings["task"]).fillna(""),
        cause=result.findings["task"].fillna(result.findings["class_name"]),
        task=None,
    )
    sentence = f"The model “{model}” {SENTENCES[result.verdict]}."
    board = replace(boards(replace(result, findings=findings))[0], sentence=sentence)
    return render_page(Page(model, [board], [new_site_section(found, {})]))
