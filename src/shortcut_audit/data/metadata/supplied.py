"""A split that comes with the data."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.data.doubts import MANY_BLANKS, unused_split
from shortcut_audit.data.splits import SPLITS
from shortcut_audit.data.tables.columns import each_value, has_column, places

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "train_val", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_NAME = re.compile(r"(?i)split([ _]?id)?|.*[ _-]split|(is[ _]?)?(train(ing)?|val(id)?|test)")
SET_NAME = re.compile(r"(?i)partition|(sub)?set")
MAX_SPLITS = 6
# A split may also number the folds of a cross-validation.
MOST_FOLDS = 20
# These columns may mark the training rows with codes of their own.
CODED_NAME = re.compile(r"(.* )?split( ?id)?")
NUMBERED_NAME = re.compile(
    r"partition|(sub)?set|(is|in|for|used for)? ?(train(ing)?|val(id)?|test)"
)
NUMBER_OR_FLAG = re.compile(r"-?\d+|true|false|yes|no|[tfyn]")
# A cell or a folder such as `Training set` or `train_images`.
SPLIT_PHRASE = re.compile(rf"({'|'.join(SPLIT_WORDS)}) ?(set|data|split|images|imgs|fold)? ?\d*")
# This many random rows show whether a column marks a split.
PROBED_ROWS = 2000
# A cell may hold a whole image, and no path is longer than this.
MAX_PATH = 1000


def supplied_splits(cells: pd.Series, split_map: Mapping[str, str]) -> tuple[pd.Series, pd.Series]:
    """The splits that each row may go to, separated by spaces, and the reason where it has none.

    A split that was not supplied is taken out of the training rows.
    """
    words = {"": "drop", **SPLIT_WORDS, **{value_key(word): to for word, to in split_map.items()}}

    def split_of(cell: str) -> str | None:
        named = words.get(value_key(cell))
        return named or _folders_split(cell) or _folders_split(cell, _named_split)

    splits = each_value(cells, split_of)
    if len(unknown := cells[splits.isna()]):
        word = unknown.value_counts().idxmax()
        raise AuditError(
            f"{places(unknown)}: not a split. Say what it means, as in "
            f"`split_map: {{{word}: train}}`; test, val and drop work too."
        )
    absent = [split for split in SPLITS if not (splits == split).any()]
    reasons = each_value(splits, lambda split: "in no split" if split == "drop" else None)
    return splits.mask(splits == "train", " ".join(["train", *absent])), reasons


def split_column(table: pd.DataFrame) -> str | None:
    """Finds a column that is named like a split, or whose cells mostly name splits.

    A path names a split if it lies in that split's folder.
    """
    for name, cells in sorted(table.items(), key=lambda item: not SPLIT_NAME.fullmatch(item[0])):
        probes = cells.iloc[:: max(1, len(cells) // 1000)]
        splits = each_value(probes, lambda c: SPLIT_WORDS.get(value_key(c)) or _folders_split(c))
        is_set = SET_NAME.fullmatch(name) and probes.nunique() <= MAX_SPLITS
        is_named = (SPLIT_NAME.fullmatch(name) or is_set) and cells.nunique() > 1
        if is_named or (name and splits.nunique() > 1 and splits.notna().mean() > 0.5):
            return name
    return None


def split_doubt(table: pd.DataFrame, used: Sequence[str]) -> Finding | None:
    """Says which column, other than the `used` ones, may mark rows that a model was trained on."""
    probes = table.sample(min(len(table), PROBED_ROWS), random_state=0)
    for name, cells in probes.items():
        if fold(str(name)) not in map(fold, used) and _marks_training(_phrase(name), cells):
            return unused_split(str(name))
    return None


def _marks_training(name: str, cells: pd.Series) -> bool:
    """Images that all lie in a folder `train` do not count: publishers often label no others."""
    counts = cells.dropna().map(lambda cell: value_key(str(cell)[:MAX_PATH])).value_counts()
    texts = [text for text in counts.index if text]
    named = set(map(_named_split, texts)) - {None}
    in_folders = {_folders_split(text, _named_split) for text in texts} - {None}
    if "train" in named or len(named) > 1 or len(in_folders) > 1:
        return True
    has_blanks = counts[texts].sum() < (1 - MANY_BLANKS) * len(cells)
    if not 1 < len(texts) + has_blanks <= MOST_FOLDS:
        return False
    if CODED_NAME.fullmatch(name):
        return has_blanks or not all("test" in text for text in texts)
    return bool(NUMBERED_NAME.fullmatch(name)) and all(map(NUMBER_OR_FLAG.fullmatch, texts))


def _named_split(text: str) -> str | None:
    match = SPLIT_PHRASE.fullmatch(_phrase(text).replace("train val", "trainval"))
    return SPLIT_WORDS[match[1]] if match else None


def _phrase(text: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(text)).lower().strip()


def split_in(path: str | Path) -> str | None:
    """Finds the split that a path names.

    Examples are `train.csv`, `test/metadata.jsonl` and `validation-00000-of-00001.parquet`.
    """
    return next((SPLIT_WORDS[word] for word in words_in(path)[::-1] if word in SPLIT_WORDS), None)


def words_in(path: str | Path) -> list[str]:
    """Lists the words of a path, without numbers and hashes."""
    without_hashes = re.sub("[0-9a-f]{12,}", "", str(path))
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", without_hashes)]


def _folders_split(
    path: str, split_of: Callable[[str], str | None] = SPLIT_WORDS.get
) -> str | None:
    folders = path.lower().replace("\\", "/").split("/")[-2::-1] if path else []
    return next(filter(None, map(split_of, folders)), None)


def stacked_files(tables: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
    """Stacks the tables, and adds the folder and the split that their paths give."""
    parts, has_splits = list[pd.DataFrame](), all(map(split_in, tables))
    for path, table in tables.items():
        from_path = {"folder": path.parent.as_posix(), "split": has_splits and split_in(path)}
        added = {key: own for key, own in from_path.items() if own and not has_column(table, key)}
        named = table.loc[:, (table.columns != "") & ~table.columns.duplicated()]
        if parts:  # The first table's spelling of a column counts.
            spelled = {fold(name): name for name in parts[0]}
            named = named.rename(columns={n: spelled.get(fold(n), n) for n in named})
        parts.append(named.assign(**added).set_axis(table.index.astype(str) + f" of {path}"))
    return pd.concat(parts).fillna("")
