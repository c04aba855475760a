"""The labels, attributes and groups of a call on images, which are matched by position."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.api.calls import aggregate_of
from shortcut_audit.api.cohorts import Labelling, as_list
from shortcut_audit.core.errors import AuditError, listing, not_audited
from shortcut_audit.data.frames import GivenColumns, as_plain, attribute_of

LABELS = "labels"


def labelling_of(
    call: SimpleNamespace, count: int, paths: pd.Series | None
) -> tuple[Labelling, pd.DataFrame]:
    """Returns what the `call` says of its `count` images, and the model's further inputs."""
    aggregate, attributes = aggregate_of(call), call.attributes
    if isinstance(attributes, Mapping):
        attributes = {
            name: attribute_of(name, own) if isinstance(own, Mapping) and "column" in own else own
            for name, own in attributes.items()
        }
    given = {LABELS: call.labels, "attributes": attributes, "groups": call.groups}
    given |= {"unit": call.unit, "inputs": call.inputs}
    given = {name: as_plain(values) for name, values in given.items()}
    _require_one_order(*given.values(), call.images, call.masks)
    if call.labels is None:
        raise AuditError("`labels` is None. Give each image's true class.")
    labels, attributes, groups, units, inputs = (_table(*own, count) for own in given.items())
    if groups.shape[1] > 1:
        raise AuditError("`groups` has several columns. Give one, with each image's patient.")
    has_tasks = labels.shape[1] > 1
    if has_tasks and (shared := [name for name in attributes if name in labels]):
        raise AuditError(f"`attributes` has the label {listing(shared)}. Remove or rename it.")
    patients = groups.iloc[:, 0] if groups.shape[1] else pd.Series(index=groups.index, dtype="str")
    columns = GivenColumns(
        labels.set_axis([LABELS], axis=1) if labels.shape[1] == 1 else labels,
        has_tasks,
        attributes,
        patients.rename("groups"),
        paths,
        [own.rename("unit") for _, own in units.items()],
        aggregate,
    )
    others = attributes if paths is None else pd.concat([attributes, paths], axis=1)
    return Labelling(columns, as_list(call.classes), others), inputs


def training_patients(training_groups: Any) -> pd.Series | None:
    if training_groups is None:
        return None
    listed = as_plain(training_groups)
    table = pd.DataFrame(listed if np.ndim(listed) > 1 else as_list(listed))
    if table.shape[1] != 1:
        raise AuditError("`training_groups` is one column, with the training patients.")
    return table.iloc[:, 0].rename("training_groups")


def _require_one_order(*given: Any) -> None:
    indexed = [own.index for own in given if isinstance(own, pd.Series | pd.DataFrame)]
    if any(set(index) == set(indexed[0]) and not index.equals(indexed[0]) for index in indexed):
        raise AuditError(
            "The images and their tables have one index in different orders. The tables are "
            "matched to the images by position, so put all into the order of the images."
        )


def _table(name: str, values: Any, count: int) -> pd.DataFrame:
    if values is None:
        return pd.DataFrame(index=range(count))
    if name == LABELS and (kind := _other_than_classes(values)):
        raise AuditError(f"The `labels` are no classes. {not_audited(kind)}")
    try:
        table = pd.DataFrame(values).reset_index(drop=True)
    except (ValueError, TypeError) as error:
        raise AuditError(f"`{name}` is no table ({error}). Give a row for each image.") from None
    if len(table) != count:
        raise AuditError(
            f"There are {count:,} images, and `{name}` has {len(table):,} rows. Give the values "
            "themselves, with a row for each image."
        )
    return table


def _other_than_classes(labels: Any) -> str | None:
    """Names the task that such labels are for, unless they may be classes."""
    is_listed = isinstance(labels, list | np.ndarray | pd.Series) and len(labels)
    first: Any = next(iter(labels)) if is_listed else None
    if isinstance(first, Mapping):
        return "a detection" if {"boxes", "bbox", "bboxes"} & set(first) else None
    if np.ndim(first) < 2:
        return None
    # A box has its four coordinates, and perhaps its class.
    return "a detection" if np.shape(first)[1:] in ((4,), (5,)) else "a segmentation"
