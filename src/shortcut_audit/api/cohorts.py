"""Makes the cohort of a call, with the classes in the order that its model's outputs call for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like

from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.core.findings import Finding, findings_table
from shortcut_audit.core.limits import is_healthy, is_second_positive
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.frames import GivenColumns, classes_of, cohort_of, patients_in
from shortcut_audit.data.leaks import among, leaked
from shortcut_audit.data.metadata.supplied import split_doubt
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.external.config import OutputSpec


def as_list(value: Any) -> list[Any]:
    return list(value) if is_list_like(value) else [] if value is None else [value]


@dataclass(frozen=True)
class Labelling:
    """What a caller knows of the samples, and of their classes."""

    columns: GivenColumns
    classes: Sequence[Any]
    # The columns among which one may mark training images.
    others: pd.DataFrame

    def cohort(self, names: Sequence[str], count: int, ids: ArrayLike) -> Cohort:
        """The model has `count` outputs, perhaps with these `names`."""
        labels = [values for _, values in self.columns.labels.items()]
        if self.columns.has_tasks:
            classes = [_task_classes(values, self.classes) for values in labels]
        else:
            classes = [self._classes(labels[0], names, count)]
        doubt = split_doubt(self.others, [])
        return with_findings(cohort_of(self.columns, classes, ids), [doubt])

    def stated(self, cohort: Cohort) -> dict[str, str]:
        """Returns what a study's `classes` would say, unless the labels were merely sorted."""
        is_stated = all(self._states(task.classes) for task in cohort.tasks)
        return {name: name for name in cohort.outputs} if is_stated else {}

    def _classes(self, values: pd.Series, names: Sequence[str], count: int) -> tuple[str, ...]:
        """Of two sorted classes, the one that the model scores last becomes the second.

        A single score may be that of either class, so there the other's name has to be healthy.
        """
        classes = classes_of(values, self.classes, max(count, 2))
        is_open = len(classes) == 2 and not (self._states(classes) or is_second_positive(classes))
        with problems_in([]):  # Verifying the model reports what is wrong with its outputs.
            adapter = OutputAdapter("", OutputSpec(), names, classes)
            if is_open and adapter.is_reversed(count) and (count > 1 or is_healthy(classes[1])):
                return classes[::-1]
        return classes

    def _states(self, classes: Sequence[str]) -> bool:
        """Whether this order is the caller's, and not merely that of the alphabet."""
        dtype = self.columns.labels.dtypes.iloc[0]
        is_categorical = isinstance(dtype, pd.CategoricalDtype)
        return bool(self.classes) or (is_categorical and list(classes) != sorted(classes))


def with_findings(cohort: Cohort, findings: Iterable[Finding | None]) -> Cohort:
    added = findings_table(filter(None, findings))
    return replace(cohort, findings=pd.concat([cohort.findings, added], ignore_index=True))


def leaks(cohort: Cohort, training_groups: pd.Series | None) -> pd.Series | None:
    """Finds the samples whose patient, or a copy of which, the model was trained on."""
    if training_groups is None:
        return None
    if cohort.patients.isna().all():
        raise AuditError(
            "Leakage is found by patient. With the training data, name the `group` too."
        )
    if (trained := patients_in(training_groups)).isna().all():
        raise AuditError("The training data names no patient. List the model's training patients.")
    return leaked(cohort.samples, cohort.duplicates, among(cohort.patients, trained))


def _task_classes(values: pd.Series, declared: Sequence[Any]) -> tuple[str, ...]:
    if len(classes := classes_of(values, declared, 2)) != 2:
        raise AuditError(
            f"A task's label is 1, 0 or blank, and {values.name!r} has {listing(classes, 8)}. "
            "Say what the others mean, or audit that label alone."
        )
    return classes
