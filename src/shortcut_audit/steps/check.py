"""Holds a study against its data and its networks, before any job is started."""

import logging

from shortcut_audit.audits.feasibility import data_problems
from shortcut_audit.core.errors import problems_in, require_none
from shortcut_audit.core.extras import require_extra
from shortcut_audit.study.schema import Study

log = logging.getLogger(__name__)


def main(study: Study, check_device: bool, thorough: bool, threads: int = 1) -> None:
    problems = data_problems(study, thorough, threads)
    borrowed = [network for network in study.networks if not network.is_own]
    device = study.device if check_device else "auto"
    if borrowed or device not in ("auto", "cpu"):
        from shortcut_audit.models.rehearsal import network_problems  # torch is slow to import

        mapped = study.trained if "shortcut" in study.planned_audits else []
        problems += network_problems(borrowed, study.dataset.image_size, device, mapped)
    for extra in study.extras:
        with problems_in(problems):
            require_extra(extra)
    for audit in study.audits or []:
        if obstacle := study.means.obstacle(audit):
            log.warning("The audit %r is skipped: it %s", audit, obstacle)
    require_none(problems, "The study cannot run:")
    log.info("The study %s fits its data.", study.name)
