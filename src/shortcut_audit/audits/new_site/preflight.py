"""Reads the returned labels and the prevalences before any job starts."""

import pandas as pd

from shortcut_audit.audits.new_site.audit import NewSiteAudit
from shortcut_audit.audits.new_site.steps.labels import read_labels
from shortcut_audit.core.errors import problems_in
from shortcut_audit.data.samples import tasks_of


def problems(audit: NewSiteAudit, samples: pd.DataFrame) -> list[str]:
    messages: list[str] = []
    for site in audit.sites.values():
        with problems_in(messages):
            audit.settings.at(site).require_known(tasks_of(samples, None))
    with problems_in(messages):
        read_labels(audit.settings.labels, samples, audit.study.dataset.class_of)
    return messages
