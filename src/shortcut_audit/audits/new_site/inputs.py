"""Gathers what the estimate needs from a study: images, scores and the worklist's labels."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.alignment.labels import label_numbers
from shortcut_audit.audits.alignment.problem import Domain, DomainShift
from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tables import FORMULA_GUARD
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.samples import (
    attribute,
    each_task,
    for_task,
    has_label,
    spelled_as_in,
    task_names,
    task_probabilities,
    tasks_of,
    tested,
)
from shortcut_audit.data.tables.columns import column, errors_about, has_column, places
from shortcut_audit.data.tables.reading import read_metadata
from shortcut_audit.data.units import Units

# The file of returned labels has these columns.
LABEL = "label"
PATH = "path"


def domains(samples: pd.DataFrame, site: Site) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the reference and the target, without the patients that a model here trained on."""
    values = attribute(samples, site.attribute)
    is_target = values.isin(spelled_as_in(values, site.target))
    is_source = values.isin(spelled_as_in(values, site.source)) if site.source else ~is_target
    is_trained_on = has_label(samples) & (samples["split"] != "test")
    is_seen = samples["group_id"].isin(samples["group_id"][is_trained_on])
    # The images of a unit that have no label count for its score too.
    is_tested = pd.Series(samples.index.isin(tested(samples).index), samples.index)
    is_tested = is_tested.groupby(Units.of(samples, samples["split"]).firsts).transform("any")
    return samples[is_source & is_tested], samples[is_target & ~is_seen]


def scored_rows(samples: pd.DataFrame, site: Site) -> pd.DataFrame:
    """Returns the images that the estimate needs scores of, if the site needs an estimate."""
    reference, target = domains(samples, site)
    is_needed = any(_needs_estimate(target, site, task) for task in each_task(samples))
    return pd.concat([reference, target]) if is_needed else samples.head(0)


def domain_shifts(
    samples: pd.DataFrame,
    site: Site,
    tasks: Sequence[Task],
    predictions: pd.DataFrame,
    forecast: Sequence[pd.DataFrame],
    returned: Mapping[str | None, pd.Series],
) -> Iterator[DomainShift]:
    """Yields a shift for each task that needs an estimate. `returned` has the worklist's labels."""
    reference, target = domains(samples, site)
    for task in (task for task in tasks if _needs_estimate(target, site, task.name)):
        labels = for_task(samples, task.name)["label"]
        labelled = reference[_numbers(labels, reference, task) >= 0]
        yield DomainShift(
            task,
            _domain(labelled, predictions, task, labels),
            _domain(target, predictions, task, returned[task.name]),
            [_scores(table, labelled, task) for table in forecast],
            _numbers(labels, target, task)[Units.of(target).is_first],
        )


def _needs_estimate(target: pd.DataFrame, site: Site, task: str | None) -> bool:
    return site.even_if_labelled or for_task(target, task)["label"].isna().any()


def _domain(rows: pd.DataFrame, predictions: pd.DataFrame, task: Task, labels: pd.Series) -> Domain:
    groups, first = pd.factorize(rows["group_id"], sort=True)[0], Units.of(rows).is_first
    ids, numbers = pd.Index(rows["sample_id"]), _numbers(labels, rows, task)
    return Domain(ids[first], groups[first], numbers[first], _scores(predictions, rows, task))


def _scores(predictions: pd.DataFrame, rows: pd.DataFrame, task: Task) -> Floats:
    """Returns a row for each unit."""
    units = Units.of(rows, classes=task.classes)
    return units.scores(task_probabilities(predictions, rows, task.name))[units.is_first]


def _numbers(labels: pd.Series, rows: pd.DataFrame, task: Task) -> Integers:
    """Returns the class of each row's unit, or -1."""
    return Units.of(rows).labels(labels.reindex(rows.index).fillna(-1).to_numpy(np.intp), task)


def read_labels(
    file: Path | None, samples: pd.DataFrame, class_of: Mapping[str, str]
) -> dict[str | None, pd.Series]:
    """Maps each task to its labels."""
    tasks, names = tasks_of(samples, None), task_names(samples) or [LABEL]
    if not file:
        return {task.name: pd.Series(dtype=float) for task in tasks}
    table = read_metadata(file.expanduser(), [PATH, *names])
    with errors_about(file):
        labels = {t.name: _of_task(table, samples, t, class_of) for t in tasks}
    if all(own.empty for own in labels.values()):
        raise AuditError(f"{file} has no label. Write them into the column {listing(names)}.")
    return labels


def _of_task(
    table: pd.DataFrame, samples: pd.DataFrame, task: Task, class_of: Mapping[str, str]
) -> pd.Series:
    """Returns class numbers under the samples' index. `class_of` maps the dataset's labels."""
    if task.name and not has_column(table, task.name):
        return pd.Series(dtype=float)
    cells = column(table, task.name or LABEL)
    cells = cells[cells != ""]
    paths = column(table, PATH)[cells.index].str.removeprefix(FORMULA_GUARD)
    rows = pd.Series(positions_of(paths, samples["path"], names_suffice=True), cells.index)
    if (rows < 0).any():
        raise AuditError(
            f"{places(paths[rows < 0])}: no sample has this path. Keep the worklist's."
        )
    labels = label_numbers(cells, task, class_of)
    if (differs := labels.groupby(rows).transform("nunique") > 1).any():
        raise AuditError(f"{places(paths[differs])}: one image has different labels. Keep one.")
    return labels.groupby(rows).first()
