"""Guesses what the columns of an unknown table are for."""

import re
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.limits import HEALTHY
from shortcut_audit.core.text import fold
from shortcut_audit.data.config.dataset import SAMPLE_COLUMNS
from shortcut_audit.data.images.containers import file_of
from shortcut_audit.data.intake import NEARLY_ALL
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.metadata.labels import MISSING_WORDS
from shortcut_audit.data.metadata.paths import Search
from shortcut_audit.data.metadata.supplied import split_column, words_in
from shortcut_audit.data.metadata.tasks import BINARY_CODES
from shortcut_audit.data.tables.columns import keys_of

LABEL_WORDS = ("label", "class", "diagnosis", "dx", "finding", "target", "category", "pathology")
GROUP_WORDS = ("patient", "subject", "participant", "pid", "mrn", "lesion", "case", "group")
# Attributes are tried as a shift in this order.
ATTRIBUTE_WORDS = {
    "site": ("hospital", "site", "center", "centre", "institution", "clinic", "dataset", "source"),
    "scanner": ("scanner", "manufacturer", "device", "vendor"),
    "view": ("view", "projection"),
    "sex": ("sex", "gender"),
    "age": ("age",),
}
MASK = re.compile("(?i)mask|segment|thumb")
MAX_CATEGORIES = 20
PROBES, MAX_COLUMN_RUNS = 300, 1000


def path_settings(table: pd.DataFrame, search: Search) -> tuple[float, str, str]:
    """Finds the column that best names the images.

    Returns about how many images the column names, its name, and the folder that its paths start
    in.
    """
    best = (0.0, "", "")
    for name in table.columns[~table.columns.duplicated(keep=False)]:
        values = table[name][table[name] != ""].drop_duplicates()
        probes = values.iloc[:: max(1, len(values) // PROBES)].tolist()
        if probes and all(file_of(path) != path for path in probes) and not MASK.search(name):
            return len(values), name, ""
        starts: Counter[str] = Counter()
        matched = 0
        for path in (value.replace("\\", "/").removeprefix("./") for value in probes):
            if matches := search.matches(path):
                depth = path.count("/") + 1
                usable = [m for m in matches if not MASK.search(m)] or matches
                starts["".join(f"{part}/" for part in usable[0].split("/")[:-depth])] += 1
            matched += bool(matches or search.matches(path.rpartition("/")[2]))
        # Row numbers can match file names too, so a column that says what it is wins a tie.
        has_path_name = _has_word(name, ("file", "filename", "path", "image", "img"))
        score = matched / max(len(probes), 1) * len(values) + 0.5 * (has_path_name and matched > 0)
        if name and score > best[0]:
            best = (score, name, "**/" if len(starts) > 1 else next(iter(starts), ""))
    return best


def table_settings(table: pd.DataFrame, path: str) -> dict[str, Any]:
    """The keys of `dataset` that follow from the columns other than the `path`."""
    table = table.loc[:, ~table.columns.duplicated(keep=False) & (table.columns != "")]
    sizes = {name: table[name][table[name] != ""].nunique() for name in table if name != path}
    unassigned = [name for name, size in sizes.items() if size > 1]

    def take(names: list[str]) -> str | None:
        return unassigned.pop(unassigned.index(names[0])) if names else None

    def called(words: tuple[str, ...]) -> list[str]:
        return [name for word in words for name in unassigned if _has_word(name, (word,))]

    split = take([name for name in [split_column(table[unassigned])] if name])
    known_attributes = {key: take(called(words)) for key, words in ATTRIBUTE_WORDS.items()}
    categorical = [
        name for name in unassigned if sizes[name] <= min(MAX_CATEGORIES, len(table) / 4)
    ]
    label_candidates = [name for name in called(LABEL_WORDS) if sizes[name] <= len(table) / 2]
    indicators, is_one_hot = _indicator_columns(table, categorical, label_candidates)
    unassigned = [name for name in unassigned if name not in indicators]
    label = None if indicators else take(label_candidates or categorical)
    if label is None and not indicators:
        raise AuditError(f"None of the columns {listing(table.columns)} looks like a label.")
    group = take([name for name in called(GROUP_WORDS) if sizes[name] > 4])
    attributes = {key: name for key, name in known_attributes.items() if name}
    for name in categorical:
        key = "_".join(re.findall("[a-z0-9]+", name.lower()))
        if name in unassigned and key and key not in (*attributes, *SAMPLE_COLUMNS, "reason"):
            attributes[key] = name
    settings: dict[str, Any] = {}
    if is_one_hot:
        settings["classes"] = {name: [name] for name in indicators}
    elif indicators:
        label, settings["tasks"] = min(indicators, key=healthiness), indicators
    columns = {"label": label, "group": group, "split": split}
    return {
        "columns": {role: name for role, name in columns.items() if name},
        "attributes": attributes,
        **(_label_settings(table[label]) if label else {}),
        **settings,
    }


def _indicator_columns(
    table: pd.DataFrame, categorical: list[str], labels: list[str]
) -> tuple[list[str], bool]:
    """Returns the 0/1 columns that stand for classes or findings, and whether they are one-hot."""
    keys = {name: keys_of(table[name]) for name in categorical}
    indicators = [name for name in categorical if set(keys[name]) <= {*BINARY_CODES, "-1", ""}]
    if set(labels) - set(indicators):
        return [], False
    runs = (
        indicators[n : n + size]
        for size in range(len(indicators), 1, -1)
        for n in range(len(indicators) - size + 1)
    )
    ones = {name: keys[name].map(BINARY_CODES).eq(1).to_numpy() for name in indicators}
    for run in islice(runs, MAX_COLUMN_RUNS):
        if (np.sum([ones[name] for name in run], axis=0) == 1).mean() > NEARLY_ALL:
            return run, True
    if len(labels) > 1:
        return labels, False
    may_be_findings = indicators == categorical[: len(indicators)] or len(indicators) > 2
    return (
        indicators
        if may_be_findings and len(indicators) > 1 and not any(map(_is_label, labels))
        else []
    ), False


def _is_label(name: str) -> bool:
    """`No Finding` is one finding's column among others."""
    return not healthiness(name)


def healthiness(name: str) -> int:
    """Scores a class name: 2 if it means healthy, 1 if it only denies something, else 0."""
    words = " ".join(words_in(name))
    if re.match(r"(normal|healthy|benign|neg|control)", words) or fold(name) in (
        "0",
        "-1",
        "n",
        "false",
    ):
        return 2
    return int(
        bool(HEALTHY.match(words) or re.match(r"no(tumou?r|finding)|un\w+ed\b|without", words))
    )


def _label_settings(cells: pd.Series) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    values, keys = set(cells.unique()), set(keys_of(cells))
    for mark in "|;,":
        if any(mark in value and not values.isdisjoint(items_of(value, mark)) for value in values):
            settings.setdefault("label_separator", mark)
    if keys <= {"1", "0", "-1", ""} and not keys <= {"1", "-1"}:
        settings |= {"uncertain": "drop"} if "-1" in keys else {}
        settings |= {"blank": "unlabelled" if "0" in keys else "negative"} if "" in keys else {}
    if words := sorted(keys & MISSING_WORDS):
        settings["filters"] = [{"column": cells.name, "drop": words}]
    return settings


def _has_word(name: str, words: tuple[str, ...]) -> bool:
    parts = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(part in (word, f"{word}s", f"{word}id") for part in parts for word in words)
