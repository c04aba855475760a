"""Views of the samples table that several stages share."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.tasks import Task, with_complement
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.dataset import TASK
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.splits import attribute_names

# The probes need no more images than this, and the embeddings of all would fill the memory.
PROBED_IMAGES = 2000
# One threshold for all tasks, or one for each.
Thresholds = float | dict[str, float] | None


def class_names(samples: pd.DataFrame) -> list[str]:
    return list(samples.dropna(subset="label").groupby("label")["class_name"].first())


def labelled(samples: pd.DataFrame, *splits: str) -> pd.DataFrame:
    """The rows with a label. Their index stays their position in the image array."""
    return samples[samples["label"].notna() & samples["split"].isin(splits)]


def task_names(samples: pd.DataFrame) -> list[str]:
    """Only a multi-label study has named tasks."""
    return [name.removeprefix(TASK) for name in samples if name.startswith(TASK)]


def each_task(samples: pd.DataFrame) -> list[str | None]:
    """Lists the tasks. A study that is not multi-label has one task, whose name is None."""
    return [*task_names(samples)] or [None]


def tasks_of(samples: pd.DataFrame, thresholds: Thresholds) -> list[Task]:
    return [
        Task(
            tuple(class_names(for_task(samples, name))),
            thresholds.get(name or "") if isinstance(thresholds, dict) else thresholds,
            name,
        )
        for name in each_task(samples)
    ]


def for_task(samples: pd.DataFrame, task: str | None) -> pd.DataFrame:
    """Returns the samples with the task's labels as their `label` and `class_name`."""
    if task is None:
        return samples
    return samples.assign(label=samples[TASK + task], class_name=samples[TASK + task].astype("str"))


def has_label(samples: pd.DataFrame) -> pd.Series:
    """Whether each row has a label for any task."""
    return samples[["label", *(TASK + task for task in task_names(samples))]].notna().any(axis=1)


def tested(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[has_label(samples) & (samples["split"] == "test")]


def labels_of(samples: pd.DataFrame) -> NDArray[np.intp]:
    return samples["label"].to_numpy(dtype=np.intp)


def examples_of(samples: pd.DataFrame, count: int = 8) -> pd.DataFrame:
    """Picks rows to show.

    Ids are hashes, so the first ones are a random draw that never changes.
    """
    return samples.sort_values("sample_id").head(count)


def balanced_examples(samples: pd.DataFrame, count: int) -> pd.DataFrame:
    """Picks up to `count` random labelled rows, taking the classes of all tasks in turn."""
    shuffled = examples_of(samples, len(samples))
    labels = [TASK + task for task in task_names(samples)] or ["label"]
    turns = pd.concat([shuffled.groupby(name).cumcount() for name in labels], axis=1)
    return shuffled.loc[turns.min(axis=1).dropna().sort_values(kind="stable").index[:count]]


def attribute(samples: pd.DataFrame, name: str) -> pd.Series:
    names = attribute_names(samples)
    if name not in names:
        raise AuditError(
            f"The dataset has no attribute {name!r}.{suggestion(name, names)} It has "
            f"{listing(names)}; add others under dataset.attributes."
        )
    return samples[name]


def spelled_as_in(cells: pd.Series, values: list[str]) -> list[str]:
    """The data's own spellings of attribute values that a study names."""
    name, present = cells.name, sorted(cells.dropna().unique())
    known = set(map(value_key, present))
    for value in values:
        if value_key(value) not in known:
            raise AuditError(
                f"No sample has {name} = {value!r}.{suggestion(value, present)} "
                f"Its values are {listing(present)}."
            )
    wanted = set(map(value_key, values))
    return [value for value in present if value_key(value) in wanted]


def in_source(samples: pd.DataFrame, shift: Shift) -> pd.Series:
    values = spelled_as_in(attribute(samples, shift.attribute), shift.source)
    return samples[shift.attribute].isin(values)


def in_target(samples: pd.DataFrame, shift: Shift) -> pd.Series:
    values = spelled_as_in(attribute(samples, shift.attribute), shift.target)
    return samples[shift.attribute].isin(values)


def task_probabilities(predictions: pd.DataFrame, rows: pd.DataFrame, task: str | None) -> Floats:
    """`rows` are some of the samples, with all their columns."""
    scores = probabilities_in(predictions, rows)
    return with_complement(scores[:, task_names(rows).index(task)]) if task else scores


def sampled_rows(samples: pd.DataFrame, count: int) -> pd.DataFrame:
    """Samples test images at random, from each class in turn.

    Images are sampled by position, so that `audit`, which knows no paths, gets the same ones.
    """
    rows = tested(samples)
    order = np.random.default_rng(0).permutation(len(rows))
    return rows.loc[balanced_examples(rows.assign(sample_id=order), count).index]
