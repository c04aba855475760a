"""Checks a study against its data and its networks, before any job is started."""

import logging

import pandas as pd

from shortcut_audit.core.errors import listing, problems_in, require_none
from shortcut_audit.core.extras import require_extra
from shortcut_audit.data.samples import class_names, task_names
from shortcut_audit.pipeline.preflight import data_problems, edit_problems, model_problems
from shortcut_audit.study.schema import Study

log = logging.getLogger(__name__)


def check(study: Study, check_device: bool, thorough: bool, threads: int = 1) -> None:
    """A `thorough` check decodes images and runs the models, which a run does in its first jobs."""
    problems, samples = data_problems(study, thorough, threads)
    third_party = [network for network in study.networks if not network.is_built_in]
    device = study.device if check_device else "auto"
    if third_party or device not in ("auto", "cpu"):
        from shortcut_audit.models.dry_run import network_problems  # torch is slow to import

        problems += network_problems(third_party, study.dataset.image_size, device)
    problems += edit_problems(study)
    missing_extras: list[str] = []
    for extra in study.extras:
        with problems_in(missing_extras):
            require_extra(extra)
    if samples is not None:
        _log_classes(samples)
        problems += model_problems(study, samples) if thorough and not missing_extras else []
    _log_audits(study, thorough)
    require_none(problems + missing_extras, "The study cannot run:")
    log.info("The study %s fits its data.", study.name)


def _log_classes(samples: pd.DataFrame) -> None:
    if tasks := task_names(samples):
        log.info("The tasks are %s. In each, 1 is positive.", listing(tasks))
    elif len(classes := class_names(samples)) == 2:
        log.info("The positive class is %r, and the other %r.", *classes[::-1])
    else:
        log.info("The classes are, in this order, %s.", listing(classes))


def _log_audits(study: Study, tell_of_all: bool) -> None:
    log.info("It runs the audits %s.", listing(study.planned_audits))
    for audit in study.all_audits:
        is_named = audit.name in (study.audits or [])
        if audit.name not in study.planned_audits and (tell_of_all or is_named):
            reason = audit.skip_reason or "runs only if the study's `audits` name it."
            (log.warning if is_named else log.info)(
                "The audit %r is skipped: it %s", audit.name, reason
            )
