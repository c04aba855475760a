"""What the caller of `audit` knows of the images, checked as `audit_predictions` checks a frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.frames import Frame, as_list, task_specs
from shortcut_audit.audits.review.review import Predictions
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.limits import Requirements
from shortcut_audit.data.config.dataset import TASK

LABELS, GROUPS = "labels", "groups"


@dataclass(frozen=True)
class LabelledImages:
    count: int
    # The index of the images' paths, if they came as a Series.
    index: pd.Index | None
    labels: Any
    attributes: Any
    groups: Any
    training_groups: Any
    classes: Any
    threshold: Any
    requirements: Requirements
    seed: int

    def read(self, outputs: int) -> tuple[Frame, list[Predictions]]:
        """The tasks have equal scores for all classes, since the model has not yet been run."""
        labels, attributes, groups = self._tables()
        names = list(labels)
        if len(names) > 1 and outputs != len(names):
            raise AuditError(
                f"`labels` has {len(names)} columns, and the model has {outputs} outputs. Give a "
                "column for each output, in their order, or one column with each image's class."
            )
        columns = [f"output {number}" for number in range(outputs)]
        share = 0.5 if len(names) > 1 or outputs == 1 else 1 / outputs
        scores = pd.DataFrame(share, labels.index, columns)
        table = pd.concat([labels, attributes, groups, scores], axis=1)
        training = None
        if self.training_groups is not None:
            listed = self.training_groups
            training = pd.DataFrame(listed if np.ndim(listed) > 1 else as_list(_plain(listed)))
            if training.shape[1] != 1 or training.empty:
                raise AuditError("`training_groups` is one column, with the training patients.")
            training.columns = [GROUPS]
        group = next(iter(groups), None)
        given = (
            list(attributes),
            group,
            as_list(self.classes),
            self.requirements,
            training,
            self.seed,
        )
        specs = task_specs(names if len(names) > 1 else names[0], columns, self.threshold)
        frame = Frame(table, *given)
        return frame, list(frame.tasks(specs))

    def samples(self, frame: Frame, tasks: Sequence[Predictions]) -> pd.DataFrame:
        """The columns of a study's samples that the audits read."""
        samples = pd.DataFrame({"sample_id": np.arange(self.count).astype(str), "split": "test"})
        samples["group_id"] = frame.groups
        labels = {
            TASK + given.task.name if given.task.name else "label": pd.Series(
                given.cases.labels, given.cases.index, "Int64"
            )
            for given in tasks
        }
        return samples.assign(**{"label": pd.Series(dtype="Int64")} | labels)

    def require_unambiguous(self, gives_logits: bool) -> None:
        """Logits get a sigmoid each as tasks, and share a softmax as classes."""
        labels = self._tables()[0].apply(pd.to_numeric, errors="coerce")
        if gives_logits and labels.shape[1] > 1 and (labels.sum(axis=1) == 1).all():
            raise AuditError(
                "Each image has exactly one of the `labels`, as with one-hot classes. For a model "
                "with a softmax, give each image's class in one column. For a multi-label model, "
                "wrap it in a function that applies the sigmoid."
            )

    def _tables(self) -> list[pd.DataFrame]:
        given = {LABELS: self.labels, "attributes": self.attributes, GROUPS: self.groups}
        indexed = [v.index for v in given.values() if isinstance(v, pd.Series | pd.DataFrame)]
        indexed += [] if self.index is None else [self.index]
        if any(set(index) == set(indexed[0]) and not index.equals(indexed[0]) for index in indexed):
            raise AuditError(
                "The images and their tables have one index in different orders. The tables are "
                "matched to the images by position, so put all into the order of the images."
            )
        if self.labels is None:
            raise AuditError("`labels` is None. Give each image's true class.")
        labels, attributes, groups = (self._table(name, values) for name, values in given.items())
        if groups.shape[1] > 1:
            raise AuditError("`groups` has several columns. Give one, with each image's patient.")
        labels = labels.set_axis([LABELS], axis=1) if labels.shape[1] == 1 else labels
        if shared := [name for name in attributes if name in labels or name == GROUPS]:
            raise AuditError(f"`attributes` has the column {listing(shared)}. Remove or rename it.")
        return [labels, attributes, groups.set_axis([GROUPS] * groups.shape[1], axis=1)]

    def _table(self, name: str, values: Any) -> pd.DataFrame:
        if values is None:
            return pd.DataFrame(index=range(self.count))
        try:
            table = pd.DataFrame(_plain(values)).reset_index(drop=True)
        except (ValueError, TypeError) as error:
            raise AuditError(
                f"`{name}` is no table ({error}). Give a row for each image."
            ) from None
        if len(table) != self.count:
            raise AuditError(
                f"There are {self.count:,} images, and `{name}` has {len(table):,} rows. Give the "
                "values themselves, with a row for each image."
            )
        return table


def _plain(values: Any) -> Any:
    """Tensors are compared by identity, so they become numbers."""
    if isinstance(values, list | tuple):
        return list(map(_plain, values))
    if isinstance(values, Mapping):
        return {name: _plain(column) for name, column in values.items()}
    return values.tolist() if hasattr(values, "detach") else values
