"""Makes a cohort from Python's tables and arrays, under the guards of a study's table."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_float_dtype, is_integer_dtype, is_list_like, is_numeric_dtype

from shortcut_audit.core.errors import AuditError, listing, require_none, suggestion
from shortcut_audit.core.findings import findings_table
from shortcut_audit.core.metrics import Integers
from shortcut_audit.core.settings import Settings, validated
from shortcut_audit.data.cohort import ATTRIBUTE, Cohort
from shortcut_audit.data.config.columns import Attribute
from shortcut_audit.data.config.dataset import RESERVED_COLUMNS, TASK, UNIT, Aggregate
from shortcut_audit.data.doubts import blank_groups
from shortcut_audit.data.levels import as_text
from shortcut_audit.data.metadata.attributes import attribute_values, group_ids, is_unmapped
from shortcut_audit.data.metadata.cells import NO_SEPARATOR
from shortcut_audit.data.metadata.labels import ClassifiedCells, classify
from shortcut_audit.data.units import unit_ids


@dataclass(frozen=True)
class GivenColumns:
    """What a caller knows of the samples. All parts have a row for each, and the same index."""

    # A column for each task, or one with each sample's class.
    labels: pd.DataFrame
    has_tasks: bool
    attributes: pd.DataFrame
    patients: pd.Series
    paths: pd.Series | None = None
    # The columns that together name each sample's unit, and how its images' scores combine.
    units: Sequence[pd.Series] = ()
    aggregate: Aggregate | None = None


class _Given(Settings):
    attributes: dict[str, Attribute]


def as_frame(given: Any) -> pd.DataFrame | None:
    """Converts a data frame of any common library to pandas. Other things give None."""
    if isinstance(given, pd.DataFrame):
        return given
    frame = nw.from_native(given, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):
        # narwhals does not know Hugging Face's datasets, among others.
        table = given.to_pandas() if hasattr(given, "to_pandas") else None
        return table if isinstance(table, pd.DataFrame) else None
    # Only pandas and enums give categories an order of the user's choice.
    unordered = [name for name, dtype in frame.schema.items() if dtype == nw.Categorical]
    table = frame.to_pandas()
    return table.assign(**{name: _sorted_categories(table[name]) for name in unordered})


def as_plain(given: Any) -> Any:
    """Converts tensors, and other libraries' frames and series, to what pandas takes."""
    if isinstance(given, pd.Series | pd.DataFrame | np.ndarray | str):
        return given
    if isinstance(given, Mapping):
        return {name: as_plain(column) for name, column in given.items()}
    if isinstance(given, list | tuple):
        return [item.tolist() if hasattr(item, "detach") else item for item in given]
    if hasattr(given, "detach"):
        return np.array(given.tolist())
    if isinstance(series := nw.from_native(given, allow_series=True, pass_through=True), nw.Series):
        table = as_frame(series.alias(series.name or "0").to_frame().to_native())
        return None if table is None else table.iloc[:, 0]
    return given if (table := as_frame(given)) is None else table


def named_column(table: pd.DataFrame, name: Any) -> pd.Series:
    if not isinstance(name, Hashable) or name not in table.columns:
        names = list(map(str, table.columns))
        raise AuditError(
            f"The table has no column {str(name)[:80]!r}.{suggestion(str(name), names)} Its "
            f"columns are {listing(names, 60)}."
        )
    if isinstance(column := table[name], pd.DataFrame):
        raise AuditError(f"The table has several columns called {name!r}. Rename all but one.")
    return column


def attribute_of(name: Hashable, given: Any, frame: pd.DataFrame | None = None) -> pd.Series:
    """Makes an attribute as a study does. Without a `frame`, its `column` holds the values."""
    keys = dict(given) if isinstance(given, Mapping) else {"column": given}
    column, heading = keys.pop("column", None), f"The attribute {name!r} is not valid:"
    keys = {key: own.tolist() if hasattr(own, "tolist") else own for key, own in keys.items()}
    if isinstance(replacements := keys.get("map"), Mapping):
        keys["map"] = {
            str(old): new if new is None else str(new) for old, new in replacements.items()
        }
    settings = validated(_Given, {"attributes": {str(name): keys}}, heading).attributes[str(name)]
    if frame is not None:
        values = named_column(frame, name if column is None else column)
    elif is_list_like(column):
        values = pd.Series(as_plain(column), name=name)
    else:
        raise AuditError(f"{heading} give each image's value as its `column`.")
    if not (settings.map or settings.bins):
        return values
    cells = as_text(values).fillna("").rename(str(values.name))
    if is_unmapped(cells, settings.map):
        raise AuditError(f"{heading} its `map` names none of {listing(cells.unique(), 8)}.")
    return attribute_values(cells, settings, "." if is_numeric_dtype(values) else None)


def patients_in(values: pd.Series) -> pd.Series:
    """Returns each patient's name in one spelling, or NaN."""
    if is_integer_dtype(values):
        return values.astype("str")
    if is_float_dtype(values) and (np.spacing(values.dropna().to_numpy()) > 1).any():
        # Such a float cannot tell neighbouring numbers apart, which is refused as in a spreadsheet.
        values = values.map("{:.6e}".format, "ignore")
    return group_ids(as_text(values).fillna("").rename(str(values.name)))


def grouped(
    patients: pd.Series, units: Sequence[pd.Series], aggregate: Aggregate | None
) -> tuple[pd.Series, dict[str, Any]]:
    """Returns the patients, and any column of units. Without a patient, each unit is one."""
    names = patients_in(patients)
    if not units:
        return names, {}
    names, *parts = (own.reset_index(drop=True) for own in (names, *map(patients_in, units)))
    ids = unit_ids(parts, names)
    return names.fillna(ids).set_axis(patients.index), {f"{UNIT}{aggregate}": ids.array}


def group_numbers(patients: pd.Series) -> Integers:
    """Numbers the groups by name, as a study orders them. A row without one forms its own."""
    codes = pd.factorize(patients, sort=True)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def classes_of(values: pd.Series, declared: Sequence[Any], outputs: int) -> tuple[str, ...]:
    """Returns the classes in their order. A model with these `outputs` may know more of them."""
    found = _classified(values, declared)
    if len(found.present) < 2:
        raise AuditError(
            f"An audit needs two classes or more, and the labels of {values.name!r} are "
            f"{listing(found.present)}. Add rows of another class."
        )
    if declared:
        return tuple(found.classes)
    if isinstance(values.dtype, pd.CategoricalDtype):
        kept = values if len(found.present) < outputs else values.cat.remove_unused_categories()
        return tuple(as_text(pd.Series(kept.cat.categories)))
    numbered = [str(label) for label in range(outputs)]
    return tuple(numbered if set(found.classes) <= set(numbered) else found.classes)


def cohort_of(columns: GivenColumns, classes: Sequence[tuple[str, ...]], ids: ArrayLike) -> Cohort:
    """Returns the samples as test images, under these ids. Each task has its `classes`."""
    labels = {}
    for (name, values), own in zip(columns.labels.items(), classes, strict=True):
        numbers = _classified(values, own).names.map({label: n for n, label in enumerate(own)})
        column = TASK + str(name).strip() if columns.has_tasks else "label"
        labels[column] = numbers.astype("Int64").array
    first = next(iter(labels.values()))
    patients, units = grouped(columns.patients, columns.units, columns.aggregate)
    samples = {
        "sample_id": ids,
        "path": ids if columns.paths is None else columns.paths.array,
        "label": first,
        "class_name": pd.array([*classes[0], None], "str").take(first.to_numpy(int, na_value=-1)),
        "group_id": group_numbers(patients),
        "split": "test",
    }
    attributes = {
        _unreserved(str(name)): values.array for name, values in columns.attributes.items()
    }
    return Cohort(
        pd.DataFrame(samples | labels | units | attributes),
        findings=findings_table(filter(None, [blank_groups(patients)])),
        classes=classes,
        group_names=patients.reset_index(drop=True),
    )


def _classified(values: pd.Series, classes: Sequence[Any]) -> ClassifiedCells:
    texts, problems = as_text(values).fillna("").rename(str(values.name)), list[str]()
    names = as_text(pd.Series(list(classes), dtype=object)).tolist()
    found = classify(texts, {name: [name] for name in names}, NO_SEPARATOR, problems, partial=True)
    require_none(problems, "The labels cannot be read:")
    if found.reasons.notna().any():
        raise AuditError(
            f"The column {values.name!r} has the labels {listing(found.present, 8)}, and `classes` "
            f"is {listing(names)}. List them all, or leave a label that is no class empty."
        )
    return found


def _sorted_categories(values: pd.Series) -> pd.Series:
    used = values.cat.remove_unused_categories()
    return used.cat.reorder_categories(sorted(used.cat.categories))


def _unreserved(name: str) -> str:
    is_reserved = name in RESERVED_COLUMNS or name.startswith(("_", TASK, UNIT, ATTRIBUTE))
    return ATTRIBUTE + name if is_reserved else name
