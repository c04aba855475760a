"""A study's images at home and at a new site, as the estimate needs them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.audits.new_site.question import Images, Move
from shortcut_audit.core.metrics import Integers
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.samples import (
    attribute,
    each_task,
    for_task,
    has_label,
    spelled_as_in,
    tested,
)
from shortcut_audit.data.scores import task_probabilities


def domains(samples: pd.DataFrame, site: Site) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The reference and the target. Neither has a patient whom a model here was trained on."""
    values = attribute(samples, site.attribute)
    is_target = values.isin(spelled_as_in(values, site.target))
    is_source = values.isin(spelled_as_in(values, site.source)) if site.source else ~is_target
    is_seen = samples["group_id"].isin(
        samples["group_id"][has_label(samples) & (samples["split"] != "test")]
    )
    return tested(samples[is_source]), samples[is_target & ~is_seen]


def scored_rows(samples: pd.DataFrame, site: Site) -> pd.DataFrame:
    """The images that the estimate needs scores of. A site that needs no estimate has none."""
    reference, target = domains(samples, site)
    is_needed = any(_needs_estimate(target, site, task) for task in each_task(samples))
    return pd.concat([reference, target]) if is_needed else samples.head(0)


@dataclass(frozen=True)
class Scores:
    """Tables of one model's predictions."""

    real: pd.DataFrame
    # After a null edit and as counterfactuals, if those passed their checks.
    forecast: Sequence[pd.DataFrame]


def moves(
    samples: pd.DataFrame,
    site: Site,
    scores: Scores,
    returned: Mapping[str | None, pd.Series],
    tasks: Sequence[Task],
) -> Iterator[Move]:
    """`returned` has each task's labels from the worklist."""
    reference, target = domains(samples, site)
    for task in (task for task in tasks if _needs_estimate(target, site, task.name)):
        labels = for_task(samples, task.name)["label"]
        home = reference[labels[reference.index].notna()]
        yield Move(
            task,
            _images(home, scores.real, task, labels),
            _images(target, scores.real, task, returned[task.name]),
            [task_probabilities(table, home, task.name) for table in scores.forecast],
            _numbers(labels, target),
        )


def _needs_estimate(target: pd.DataFrame, site: Site, task: str | None) -> bool:
    return site.even_if_labelled or for_task(target, task)["label"].isna().any()


def _images(rows: pd.DataFrame, predictions: pd.DataFrame, task: Task, labels: pd.Series) -> Images:
    groups = pd.factorize(rows["group_id"], sort=True)[0]
    probabilities = task_probabilities(predictions, rows, task.name)
    return Images(pd.Index(rows["sample_id"]), groups, _numbers(labels, rows), probabilities)


def _numbers(labels: pd.Series, rows: pd.DataFrame) -> Integers:
    return labels.reindex(rows.index).fillna(-1).to_numpy(np.intp)
