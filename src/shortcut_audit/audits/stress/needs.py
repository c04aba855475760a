"""What a forecast needs of the data, checked before any job starts."""

import logging

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import positive_classes
from shortcut_audit.data.domains import source_rows, target_is_labelled
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.study.graph import LABEL
from shortcut_audit.study.schema import Study
from shortcut_audit.study.shifts import Shift

log = logging.getLogger(__name__)


def require_forecastable(study: Study, samples: pd.DataFrame, shift: Shift) -> None:
    source, name = source_rows(samples, shift), f"The source of the shift {shift.key}"
    if labelled(source, "test").empty:
        raise AuditError(f"{name} has no labelled test image. Choose a larger one.")
    labels = labelled(source, "val")["label"]
    negatives = min((labels != own).sum() for own in positive_classes(len(class_names(samples))))
    cure = "Choose a larger source, or raise dataset.split.val."
    if not negatives:
        raise AuditError(f"{name} has no negative validation image to set a threshold on. {cure}")
    if negatives * study.stress.fpr < 1:
        log.warning(
            "%s has only %d negative validation images, too few to meet stress.fpr. %s",
            name,
            negatives,
            cure,
        )
    drawn = [node.attribute or own for own, node in study.nodes.items() if node.image]
    if LABEL in drawn and not target_is_labelled(samples, shift):
        raise AuditError(
            f"The label is a parent of the image, but the target of the shift {shift.key} has too "
            "few labels for a generator to learn its classes. Remove that node from the graph."
        )
