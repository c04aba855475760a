"""Finds a way to read a folder: a named format, a table, or a tree of classes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_audit.cli.drafting.roles import path_settings, table_settings
from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.folder import VOLUMES, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.formats.folders import layout_of
from shortcut_audit.data.metadata.paths import Search
from shortcut_audit.data.metadata.supplied import SPLIT_WORDS, split_in, words_in

Section = dict[str, Any]
MAX_CANDIDATES, MAX_FILES_SCANNED = 30, 1000
# A table describes the folder if it matches this share of the images, or of its own rows.
MIN_MATCHED_SHARE = 0.3


def find_dataset(root: Path, table: Path | None) -> Section:
    """The `dataset` section of a study, as far as the folder's files tell it."""
    folder = Folder(root)
    if not table and (named := next(_named_formats(root), None)):
        return named
    if not folder.images and not any(name.endswith((".npz", ".parquet")) for name in folder.tables):
        names = [path.name.lower() for path in islice(root.rglob("*"), MAX_FILES_SCANNED)]
        kinds = [kind for ends, kind in VOLUMES.items() if any(n.endswith(ends) for n in names)]
        cure = f" It has {kinds[0]}. Save 2D slices as PNG or TIFF." if kinds else ""
        raise AuditError(f"There are no image files in {root} or below it.{cure}")
    problems: list[str] = []
    with problems_in(problems):
        return _from_table(folder, [[str(table)]] if table else _sets_of(folder.tables))
    if not table:
        with problems_in(problems):
            return {"format": "folders", "root": str(root), "layout": layout_of(folder)}
        # The two levels are not domains and classes, so the draft shows the likeliest layout.
        if folder.images and all(path.count("/") == 2 for path in folder.images):
            return {"format": "folders", "root": str(root), "layout": "class/group"}
    raise AuditError("\n".join([f"Found no way to read {root}:", *(f"- {p}" for p in problems)]))


def _named_formats(root: Path) -> Iterator[Section]:
    subfolders = [path for path in sorted(root.iterdir()) if path.is_dir()][:MAX_CANDIDATES]
    for candidate in (root, *subfolders):
        for name, dataset_format in FORMATS.items():
            with problems_in([]):
                if dataset_format.is_in(Folder(candidate)) and (
                    dataset_format.packed or Folder(candidate).images
                ):
                    yield {"format": name, "root": str(candidate)}


def _sets_of(tables: list[str]) -> list[list[str]]:
    """Groups the files whose paths differ only in a split and in numbers: they form one table."""
    sets = defaultdict(list)
    for name in tables:
        words = tuple("" if word in SPLIT_WORDS else word for word in words_in(name))
        is_part = split_in(name) or name.endswith((".parquet", ".npz"))
        sets[words if is_part else name].append(name)
    return list(sets.values())[:MAX_CANDIDATES]


def _from_table(folder: Folder, candidates: list[list[str]]) -> Section:
    search, matches, problems = Search(folder, "**/"), [], list[str]()
    for names in candidates:
        with problems_in(problems):
            table = Format().read(folder, Origin(metadata=list(map(Path, names))))
            score, path, start = path_settings(table, search)
            if len(names) > 1 and path and _lie_beside(table["folder"], table[path], folder.root):
                score, start = len(table), "{folder}/"
            if score >= max(2, MIN_MATCHED_SHARE * min(len(table), len(folder.images))):
                file_columns = table.drop(columns="folder") if len(names) > 1 else table
                matches.append((score, names, table_settings(file_columns, path), path, start))
    if not matches:
        raise AuditError(
            f"No column of a table names the images. Tables tried: {listing(chain(*candidates))}. "
            f"{' '.join(problems)} Name the right one with --table."
        )
    _, names, settings, path, start = max(matches, key=lambda entry: entry[0])
    if start:
        settings = {"path_template": f"{start}{{{path}}}", **settings}
    else:
        settings["columns"] = {"path": path, **settings["columns"]}
    metadata = names if len(names) > 1 else names[0]
    return {"format": "table", "root": str(folder.root), "metadata": metadata, **settings}


def _lie_beside(folders: pd.Series, paths: pd.Series, root: Path) -> bool:
    """Whether each table names the images of its own folder."""
    first_paths = paths.groupby(folders).first()
    return len(first_paths) > 1 and all(
        (root / folder / path).is_file() for folder, path in first_paths.items()
    )
