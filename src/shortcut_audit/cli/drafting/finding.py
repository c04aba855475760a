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
MOST_CANDIDATES, MOST_LOOKED_AT = 30, 1000
# A table is about these images if it names this share of them, or of its own rows.
FEWEST_NAMED = 0.3


def find_dataset(root: Path, table: Path | None) -> Section:
    """The `dataset` section of a study, as far as the folder's files tell it."""
    folder = Folder(root)
    if not table and (named := next(_named_formats(root), None)):
        return named
    if not folder.images and not any(own.endswith((".npz", ".parquet")) for own in folder.tables):
        names = [path.name.lower() for path in islice(root.rglob("*"), MOST_LOOKED_AT)]
        kinds = [kind for ends, kind in VOLUMES.items() if any(n.endswith(ends) for n in names)]
        cure = f" It has {kinds[0]}. Save 2D slices as PNG or TIFF." if kinds else ""
        raise AuditError(f"There are no image files in {root} or below it.{cure}")
    problems: list[str] = []
    with problems_in(problems):
        return _from_table(folder, [[str(table)]] if table else _sets_of(folder.tables))
    if not table:
        with problems_in(problems):
            return {"format": "folders", "root": str(root), "layout": layout_of(folder)}
        # Two levels that are not domains and classes: the draft shows the likeliest reading.
        if folder.images and all(path.count("/") == 2 for path in folder.images):
            return {"format": "folders", "root": str(root), "layout": "class/group"}
    raise AuditError("\n".join([f"Found no way to read {root}:", *(f"- {p}" for p in problems)]))


def _named_formats(root: Path) -> Iterator[Section]:
    below = [path for path in sorted(root.iterdir()) if path.is_dir()][:MOST_CANDIDATES]
    for place in (root, *below):
        for name, kind in FORMATS.items():
            with problems_in([]):
                if kind.is_in(Folder(place)) and (kind.packed or Folder(place).images):
                    yield {"format": name, "root": str(place)}


def _sets_of(tables: list[str]) -> list[list[str]]:
    """Those whose paths differ only in a split and in numbers are one table."""
    sets = defaultdict(list)
    for name in tables:
        words = tuple("" if word in SPLIT_WORDS else word for word in words_in(name))
        is_part = split_in(name) or name.endswith((".parquet", ".npz"))
        sets[words if is_part else name].append(name)
    return list(sets.values())[:MOST_CANDIDATES]


def _from_table(folder: Folder, candidates: list[list[str]]) -> Section:
    search, found, faults = Search(folder, "**/"), [], list[str]()
    for names in candidates:
        with problems_in(faults):
            table = Format().read(folder, Origin(metadata=list(map(Path, names))))
            score, path, start = path_settings(table, search)
            if len(names) > 1 and path and _lie_beside(table["folder"], table[path], folder.root):
                score, start = len(table), "{folder}/"
            if score >= max(2, FEWEST_NAMED * min(len(table), len(folder.images))):
                shown = table.drop(columns="folder") if len(names) > 1 else table
                found.append((score, names, table_settings(shown, path), path, start))
    if not found:
        raise AuditError(
            f"No column of a table names the images. Tables tried: {listing(chain(*candidates))}. "
            f"{' '.join(faults)} Name the right one with --table."
        )
    _, names, settings, path, start = max(found, key=lambda entry: entry[0])
    if start:
        settings = {"path_template": f"{start}{{{path}}}", **settings}
    else:
        settings["columns"] = {"path": path, **settings["columns"]}
    metadata = names if len(names) > 1 else names[0]
    return {"format": "table", "root": str(folder.root), "metadata": metadata, **settings}


def _lie_beside(folders: pd.Series, paths: pd.Series, root: Path) -> bool:
    """Whether each table names the images of its own folder."""
    firsts = paths.groupby(folders).first()
    return len(firsts) > 1 and all((root / own / path).is_file() for own, path in firsts.items())
