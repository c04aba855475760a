"""Holds a study against its data and its networks, before any job is started."""

import logging

from shortcut_audit.audits.feasibility import data_problems
from shortcut_audit.core.errors import AuditError
from shortcut_audit.study.schema import Study

log = logging.getLogger(__name__)


def main(study: Study, check_device: bool) -> None:
    problems = data_problems(study, study.planned_audits)
    borrowed = [network for network in study.networks if network.arch != "small_cnn"]
    device = study.device if check_device else "auto"
    if borrowed or device not in ("auto", "cpu"):
        from shortcut_audit.models.rehearsal import network_problems  # torch is slow to import

        problems += network_problems(borrowed, study.dataset.image_size, device)
    if problems:
        raise AuditError("\n".join(["The study cannot run:", *(f"- {p}" for p in problems)]))
    log.info("The study %s fits its data.", study.name)
