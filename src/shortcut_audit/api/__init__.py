"""The public Python surface. Everything else in the package may change between releases."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.findings import unexamined_table
from shortcut_audit.core.home import SNAKEFILE
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.requirements import Requirements
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.validation import validated
from shortcut_audit.study.loading import load_study

if TYPE_CHECKING:
    from shortcut_audit.models.classifier import Classifier

__all__ = [
    "SNAKEFILE",
    "AuditError",
    "AuditResult",
    "audit_predictions",
    "load_classifier",
    "load_study",
    "read_table",
]
Columns = Hashable | Sequence[Hashable]


def audit_predictions(
    frame: pd.DataFrame,
    label: Columns,
    scores: Columns,
    attributes: Columns = (),
    group: Hashable = None,
    threshold: float | Sequence[float | None] | Mapping[Any, float] | None = None,
    *,
    classes: Sequence[Any] | None = None,
    requirements: Mapping[str, Any] | None = None,
    limits: Mapping[str, float] | None = None,
    training: pd.DataFrame | None = None,
    name: str = "model",
    seed: int = 0,
) -> AuditResult:
    """Reviews a model by its scores for images that it was not trained on.

    Args:
        frame: A row for each image. It is not changed.
        label: The column of the true class; a row without one is left out. A list of columns makes
            a task of each.
        scores: The column with the probability of the second class, or one for each class. With
            several tasks, one for each task.
        attributes: Columns such as the site, the scanner, sex and age.
        group: The column of the patient. Without it, images count as independent.
        threshold: From this score on, the model says the second class. Or one for each task.
        classes: The labels in the order of the scores. By default they are sorted.
        requirements: What its use requires, with the keys of a study's `requirements`.
        limits: With the keys of a study's `limits`.
        training: The model's training table, with the column `group`, to check for leakage.
        name: What the tables and the report call the model.
        seed: Of the bootstrap.

    Raises:
        AuditError: It names the column that is at fault, and the cure.
    """
    # A Snakefile must not wait for SciPy.
    from shortcut_audit.api.page import predictions_report
    from shortcut_audit.audits.review.frames import Frame, as_list, task_specs
    from shortcut_audit.audits.review.review import review_model
    from shortcut_audit.audits.review.unexamined import of_a_table

    allowed = validated(Limits, dict(limits or {}), "`limits` is not valid:")
    required = validated(Requirements, dict(requirements or {}), "`requirements` is not valid:")
    table = Frame(frame, as_list(attributes), group, as_list(classes), required, training, seed)
    tasks = table.tasks(task_specs(label, scores, threshold))
    result = review_model(str(name), tasks, allowed, required)
    left = [result.unexamined, unexamined_table(of_a_table(required, training is not None))]
    return replace(result, unexamined=pd.concat(left, ignore_index=True), render=predictions_report)


def load_classifier(path: Path | str, folder: Path | str | None = None) -> "Classifier":
    """A checkpoint of the pipeline, on the CPU and ready to predict.

    That of a finished model points to the user's files. They are looked for from the working
    folder, from those above `path` and from where the study ran, unless `folder` names another.
    """
    from shortcut_audit.models import loading  # A Snakefile must not wait for torch.

    return loading.load_classifier(Path(path), Path(folder) if folder else None)
