"""What the marker benchmark needs of the data and the networks."""

import logging

import pandas as pd

from shortcut_audit.audits.shortcut.audit import ShortcutAudit
from shortcut_audit.core.errors import problems_in
from shortcut_audit.edits.injection import require_reachable

log = logging.getLogger(__name__)


def problems(audit: ShortcutAudit, samples: pd.DataFrame) -> list[str]:
    settings, messages = audit.settings, list[str]()
    with problems_in(messages):
        require_reachable(samples, settings.rates, settings.marked_class)
    if 0 < max(settings.inject_p) <= 1:
        log.warning("shortcut.inject_p is in percent, so no rate marks more than 1 image in 100.")
    if third_party := [model for model in audit.study.trained if not model.is_built_in]:
        from shortcut_audit.models.dry_run import network_problems  # torch is slow to import.

        messages += network_problems(
            third_party, audit.study.dataset.image_size, "auto", third_party
        )
    return messages
