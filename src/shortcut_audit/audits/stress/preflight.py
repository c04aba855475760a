"""What a forecast needs of the data, checked before any job starts."""

import logging

import pandas as pd

from shortcut_audit.audits.stress.audit import StressAudit
from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.core.metrics import positive_classes
from shortcut_audit.data.config.graph import LABEL
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import require_every_class, source_rows, target_is_labelled
from shortcut_audit.data.samples import class_names, labelled

log = logging.getLogger(__name__)


def problems(audit: StressAudit, samples: pd.DataFrame) -> list[str]:
    messages: list[str] = []
    for shift in audit.study.shifts:
        with problems_in(messages):
            require_every_class(samples, shift)
            _require_forecastable(audit, samples, shift)
    return messages


def _require_forecastable(audit: StressAudit, samples: pd.DataFrame, shift: Shift) -> None:
    source, name = source_rows(samples, shift), f"The source of the shift {shift.key}"
    if labelled(source, "test").empty:
        raise AuditError(f"{name} has no labelled test image. Choose a larger source.")
    labels = labelled(source, "val")["label"]
    negatives = min(
        (labels != label).sum() for label in positive_classes(len(class_names(samples)))
    )
    cure = "Choose a larger source, or raise dataset.split.val."
    if not negatives:
        raise AuditError(f"{name} has no negative validation image to set a threshold on. {cure}")
    if negatives * audit.settings.fpr < 1:
        log.warning(
            "%s has only %d negative validation images, too few to meet stress.fpr. %s",
            name,
            negatives,
            cure,
        )
    image_parents = [node.attribute or key for key, node in audit.study.nodes.items() if node.image]
    if LABEL in image_parents and not target_is_labelled(samples, shift):
        raise AuditError(
            f"The label is a parent of the image, but the target of the shift {shift.key} has too "
            "few labels for a generator to learn its classes. Remove that node from the graph."
        )
