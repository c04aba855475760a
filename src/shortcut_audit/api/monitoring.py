"""Watches a stream of scores in a data frame."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

from shortcut_audit.api.calls import checked
from shortcut_audit.api.cohorts import as_list
from shortcut_audit.api.new_site import SiteCall, estimated_page, given_labels
from shortcut_audit.audits.monitor.config import Plan, Watch
from shortcut_audit.audits.monitor.criteria import ALARM, evaluated
from shortcut_audit.audits.monitor.results import Results
from shortcut_audit.audits.monitor.scored import Scored, embedding_inputs, image_inputs
from shortcut_audit.audits.monitor.section import monitor_section
from shortcut_audit.audits.monitor.watching import watched
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.wording import where
from shortcut_audit.data.frames import named_column
from shortcut_audit.data.tables.columns import errors_about

SENTENCES = {
    "fail": "no longer works as it does on the reference",
    "inconclusive": "is not shown to work as it does on the reference, nor to fail",
    "pass": "works about as it does on the reference",
}


@dataclass(frozen=True, eq=False, repr=False)
class MonitorResult(AuditResult):
    """The verdict on the model as it works now, with `tables["periods"]`."""

    @property
    def alarm(self) -> bool:
        """Whether any site's latest period has an alarm, for any task."""
        return len(where(self.findings, check=ALARM.name, verdict="fail")) > 0


def monitored(call: SimpleNamespace) -> MonitorResult:
    keys = {key: getattr(call, key) for key in Watch.model_fields}
    watch = checked(Watch, keys | {"site": None if call.site is None else str(call.site)})
    if not isinstance(call.attributes, Mapping):
        call.attributes = {own: own for own in as_list(call.attributes)}
    if call.site is not None:
        call.attributes = {call.site: call.site, **call.attributes}
    site = SiteCall.of(call, "stream", watch)
    tasks, known = site.classifier.tasks(site.cohort), Scored.of(site.cohort, site.classifier)
    with errors_about("`stream`"):
        later = _stream(site, call.time, tasks)
    for name in (own for own in (call.images, call.embeddings) if own is not None):
        before = named_column(site.reference.frame, name).iloc[known.rows.index]
        after = named_column(site.frame, name)
        if np.shape(before.iloc[0]) != np.shape(after.iloc[0]):
            raise AuditError(f"{name!r} differs in kind or length between the two frames.")
        known, later = known.with_inputs(_inputs_of(before)), later.with_inputs(_inputs_of(after))
    plan = site.study.part(Plan, model=site.classifier.name, settings=watch)
    found = watched(known, later, tasks, plan)
    result = site.result(evaluated(found, plan.limits))
    result = replace(result, summary=found.current.summary, render=partial(_page, found))
    return MonitorResult(**vars(result))


def _stream(site: SiteCall, time: Hashable, tasks: Sequence[Task]) -> Scored:
    frame = site.frame
    rows = site.rows.assign(time=named_column(frame, time), sample_id=frame.index)
    inputs = {str(name): named_column(frame, name) for name in site.reference.attributes}
    labels = [
        given_labels(frame if name in frame else None, name, task, frame.index, f"Its {name!r}")
        for task, name in zip(tasks, site.reference.labels, strict=True)
    ]
    attributes = pd.DataFrame(inputs, frame.index).reset_index(drop=True)
    return Scored(rows.reset_index(drop=True), site.scores, np.column_stack(labels), attributes)


def _inputs_of(cells: pd.Series) -> pd.DataFrame:
    """Measures a column of paths, or one of embeddings."""
    from shortcut_audit.models.live.cases import cases_of  # Scores alone do not wait for torch.

    source = cases_of(cells, None, None, None)
    if source.embeddings is not None:
        return embedding_inputs(source.embeddings)
    images, files = source.thumbnails()
    return image_inputs(files, images)


def _page(found: Results, result: AuditResult) -> str:
    assert isinstance(result, MonitorResult)
    alarm = "The last period has an alarm." if result.alarm else "The last period has no alarm."
    sentence = f"{SENTENCES[result.verdict]}. {alarm}"
    return estimated_page(result, sentence, monitor_section(found, result.findings))
