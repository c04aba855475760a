"""Tells what the columns of an unknown table are for, and asks where it cannot be sure."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from shortcut_audit.cli.drafting.inputs import Section
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.limits import HEALTHY
from shortcut_audit.core.text import fold
from shortcut_audit.data.config.dataset import RESERVED_COLUMNS
from shortcut_audit.data.images.containers import file_of
from shortcut_audit.data.images.picture import image_suffix
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.metadata.labels import MISSING_WORDS
from shortcut_audit.data.metadata.paths import Search
from shortcut_audit.data.metadata.rows import NEARLY_ALL
from shortcut_audit.data.metadata.supplied import split_column, words_in
from shortcut_audit.data.metadata.tasks import BINARY_CODES
from shortcut_audit.data.tables.columns import column, columns_by_name, keys_of

# Each of these patterns is matched against whole words of a column's name.
PATH = "file|filename|path|image|img"
# The last word says what a column holds: `tumour_class` is a label, and `label_source` is not.
LABEL = (
    "(label|class|diagnosis|dx|finding|target|category|pathology|disease|choice|truth|gt|y true)"
    "(e?s)?( ?(id|idx|index|name|code))?$"
)
GROUPS = ("patient", "subject", "participant", "pid", "mrn", "lesion", "case", "group")
# Attributes are tried as a shift in this order.
ATTRIBUTES = {
    "site": "hospital|site|center|centre|institution|clinic|dataset|source",
    "scanner": "scanner|manufacturer|device|vendor",
    "view": "view|projection",
    "sex": "sex|gender",
    "age": "age",
}
DECISION = r"pred|predict\w+|y ?hat|top|argmax|decision"
SCORE = r"^p|score|prob|proba\w*|pred|predict\w+|logit|conf|confidence|output|risk|y ?hat"
# Labelling tools and training scripts add such columns. None of them holds a label or a score.
BOOKKEEPING = (
    r"unnamed|^index|^idx|annotat\w+|labell?e[rd]|review\w*|rater|reader|user|author|created|"
    r"updated|date|time\w*|duration|k?fold|batch|epoch|version|status|quality|agreement|verified|"
    r"flagged|difficult|truncated|occluded|width|height|channel|format|num|count|task|job|usage|"
    r"train|val|test|weight|loss|entropy|uncertainty|margin"
)
MASK = re.compile("(?i)mask|segment|thumb")
# A column with more values is a measurement or an identifier.
MAX_CATEGORIES = 20
# This many cells of a column are looked for among the files, which keeps large tables quick.
PROBES = 300
# The search for adjacent one-hot columns grows with the square of their number, and stops here.
MAX_COLUMN_RUNS = 1000
# A column names the images if it matches this share of them, or of the table's rows.
MIN_MATCHED_SHARE = 0.3


def is_called(name: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})(s|id)?\b", " ".join(words_in(name))))


def named_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Leaves out the columns that a study cannot name, such as pandas' index."""
    return table.loc[:, ~table.columns.duplicated(keep=False) & (table.columns != "")]


def are_equivalent(table: pd.DataFrame) -> bool:
    """Whether all columns divide the rows alike, as the names and the numbers of classes do."""
    return len(table.drop_duplicates()) == table.nunique().min()


def probes(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: max(1, len(cells) // PROBES)]


def path_column(table: pd.DataFrame, search: Search, images: int) -> str | None:
    """Finds the column that names the images, if there is one."""

    def file_for(cell: str) -> str | None:
        matches = [cell] if file_of(cell) != cell else search.matches(re.split(r"[/\\]", cell)[-1])
        return matches[0] if matches else None

    table = table[[name for name in table if not MASK.search(name)]]
    files, sizes = probes(table).map(file_for), table.nunique()
    least = max(2, MIN_MATCHED_SHARE * min(len(table), images))
    fitting = [name for name in table if files[name].notna().mean() * sizes[name] >= least]
    if any(file_for(name) and not is_called(name, f"^({PATH})$") for name in fitting):
        raise AuditError("It has no header. Put the names of the columns into the first row.")
    chosen = [name for name in fitting if table[name].str.contains(r"\D").any()]
    if not chosen:
        for name, cells in probes(table).items():
            if len(names := cells[cells.map(image_suffix) != ""]) > len(cells) / 2:
                raise AuditError(
                    f"{name!r} holds names such as {names.iloc[0]!r}, and few or no images are "
                    "called so. Remove what a labelling tool has added to the names."
                )
        # Any running number matches files such as 1.png. So numbers must be named after the
        # images, or be the table's only identifier, and all of them must match.
        is_measured = table.apply(lambda cells: cells.str.fullmatch(r"-?\d+[.,]\d+").any())
        identifiers = list(map(fold, table.columns[(sizes == len(table)) & ~is_measured]))
        named = [n for n in fitting if is_called(n, PATH) or identifiers == [fold(n)] == ["id"]]
        chosen = [name for name in named if table[name].map(file_for).notna().all()]
    if fitting and (not chosen or files[chosen].nunique(axis=1).max() > 1):
        raise AuditError(
            f"{listing(chosen or fitting)} may name the images, or match them by chance. Name the "
            "column that does with --path-column."
        )
    # Of columns that agree, the one with whole paths leaves the least to search for.
    return max(chosen, key=lambda name: table[name].str.len().sum(), default=None)


def _label_columns(table: pd.DataFrame) -> list[str]:
    """Lists the columns whose names say that they hold the true labels."""
    others = "|".join([BOOKKEEPING, DECISION, *ATTRIBUTES.values()])
    names = [name for name in table if is_called(name, LABEL) and not is_called(name, others)]
    # `label_0` and `No Finding` are each one finding's column among others.
    names = [name for name in names if not (name[-1].isdigit() or healthiness(name))]
    return [name for name in names if 1 < table[name].nunique() <= len(table) / 2]


def has_labels(table: pd.DataFrame) -> bool:
    """Whether a column surely holds true labels. Beside scores, `class` may be a model's answer."""
    is_models = any(is_called(name, f"{DECISION}|{SCORE}") for name in table)
    return bool(_label_columns(table)) and not is_models


def table_settings(table: pd.DataFrame, label: str | None, scores: list[str]) -> Section | None:
    """Returns the keys of `dataset` that follow from the columns, or None if none is a label.

    `tasks` lists the findings of a table that has several. `scores` are the model's columns.
    """
    label = label and column(table, label).name
    sizes = {name: cells[cells != ""].nunique() for name, cells in table.items()}
    unassigned = [name for name in table if sizes[name] > 1 and name != label]
    unassigned = [name for name in unassigned if not is_called(name, DECISION)]

    def take(*names: str | None) -> str | None:
        return unassigned.pop(unassigned.index(names[0])) if any(names) else None

    def called(patterns: Iterable[str]) -> list[str]:
        return [name for words in patterns for name in unassigned if is_called(name, words)]

    split = take(split_column(table[unassigned]))
    attributes = {key: take(*called(words.split("|"))) for key, words in ATTRIBUTES.items()}
    most = min(MAX_CATEGORIES, len(table) / 4)
    categorical = [name for name in unassigned if sizes[name] <= most]
    label, one_hot, tasks = (label, [], []) if label else _labels(table, categorical, scores)
    if not (label or one_hot):
        return None
    unassigned = [name for name in unassigned if name not in (label, *one_hot, *tasks)]
    group = take(*(name for name in called(GROUPS) if sizes[name] > 4))
    for name in categorical:
        key = "_".join(re.findall("[a-z0-9]+", name.lower()))
        if name in unassigned and key and key not in RESERVED_COLUMNS and not attributes.get(key):
            attributes[key] = name
    columns = {"label": label, "group": group, "split": split}
    return {
        "columns": {role: name for role, name in columns.items() if name},
        "attributes": {key: name for key, name in attributes.items() if name},
        "classes": {name: [name] for name in one_hot} or None,
        "tasks": tasks,
        **(_label_settings(table[label], scores) if label else {}),
    }


def _labels(
    table: pd.DataFrame, categorical: list[str], scores: list[str]
) -> tuple[str | None, list[str], list[str]]:
    """Returns the column of labels, the one-hot columns in its place, and those of the findings."""
    named = _label_columns(table) or [name for name in categorical if fold(name) == "y"]
    keys = {name: keys_of(table[name]) for name in categorical if not is_called(name, BOOKKEEPING)}
    flags = [name for name in keys if set(keys[name]) <= {*BINARY_CODES, "-1", ""}]
    if named and are_equivalent(table[named]):
        return named[0], [], []
    ones = {name: keys[name].map(BINARY_CODES).eq(1).to_numpy() for name in flags}
    sizes = range(len(flags), 1, -1) if set(named) <= set(flags) else []
    runs = (flags[n : n + size] for size in sizes for n in range(len(flags) - size + 1))
    for run in islice(runs, MAX_COLUMN_RUNS):
        if (np.sum([ones[name] for name in run], axis=0) == 1).mean() > NEARLY_ALL:
            return None, run, []
    scored = [name for name in flags if columns_by_name([name], scores)]
    if scored[1:] or (flags[2:] and flags == list(keys) and not named):
        tasks = scored if scored[1:] else flags
        return min(tasks, key=healthiness), [], tasks
    if scored and not named:
        return scored[0], [], []
    # A label with an unknown name must be the only candidate.
    if named or (keys and len(categorical) > 1):
        raise AuditError(
            f"Which of {listing(named or categorical)} holds the true labels? Name it with --label."
        )
    return next(iter(keys), None), [], []


def healthiness(name: str) -> int:
    """Scores a class name: 2 if it means healthy, 1 if it only denies something, else 0."""
    words = " ".join(words_in(name))
    is_zero = fold(name) in ("0", "-1", "n", "false")
    if is_zero or re.match("normal|healthy|benign|neg|control", words):
        return 2
    is_denial = HEALTHY.match(words) or re.match(r"no(tumou?r|finding)|un\w+ed\b|without", words)
    return 1 if is_denial else 0


def _label_settings(cells: pd.Series, scores: list[str]) -> Section:
    settings: Section = {}
    values, keys = set(cells.unique()), set(keys_of(cells))
    for mark in "|;,":
        if any(mark in value and not values.isdisjoint(items_of(value, mark)) for value in values):
            findings = sorted({item for value in values for item in items_of(value, mark)})
            tasks = [name for name in findings if columns_by_name([name], scores)]
            settings = {"label_separator": mark, "tasks": tasks}
            break
    if keys <= {"1", "0", "-1", ""} and not keys <= {"1", "-1"}:
        settings |= {"uncertain": "drop"} if "-1" in keys else {}
        settings |= {"blank": "unlabelled" if "0" in keys else "negative"} if "" in keys else {}
    if words := sorted(keys & MISSING_WORDS):
        settings["filters"] = [{"column": cells.name, "drop": words}]
    return settings
