"""Finds a way to read a folder: a named format, a table, or a tree of classes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.formats.folders import layout_of
from shortcut_audit.data.metadata.paths import Search
from shortcut_audit.drafting.roles import path_settings, table_settings

Section = dict[str, Any]
MOST_CANDIDATES = 30
# A table is about these images if it names this share of them, or of its own rows.
FEWEST_NAMED = 0.3


def find_dataset(root: Path, table: Path | None) -> Section:
    """The `dataset` section of a study, as far as the folder's files tell it."""
    folder = Folder(root)
    if not table and (named := next(_named_formats(root), None)):
        return named
    if not folder.images:
        raise AuditError(f"There are no image files in {root} or below it.")
    problems: list[str] = []
    with problems_in(problems):
        return _from_table(folder, [str(table)] if table else folder.tables[:MOST_CANDIDATES])
    if not table:
        with problems_in(problems):
            return {"format": "folders", "root": str(root), "layout": layout_of(folder)}
        # Two levels that are not domains and classes: the draft shows the likeliest reading.
        if all(path.count("/") == 2 for path in folder.images):
            return {"format": "folders", "root": str(root), "layout": "class/group"}
    raise AuditError("\n".join([f"Found no way to read {root}:", *(f"- {p}" for p in problems)]))


def _named_formats(root: Path) -> Iterator[Section]:
    below = [path for path in sorted(root.iterdir()) if path.is_dir()][:MOST_CANDIDATES]
    for place in (root, *below):
        for name, kind in FORMATS.items():
            with problems_in([]):
                if kind.is_in(Folder(place)) and (kind.packed or Folder(place).images):
                    yield {"format": name, "root": str(place)}


def _from_table(folder: Folder, names: list[str]) -> Section:
    search, found, faults = Search(folder, "**/"), [], list[str]()
    for name in names:
        with problems_in(faults):
            table = folder.table(name, needed=())
            score, path, start = path_settings(table, search)
            if score >= max(2, FEWEST_NAMED * min(len(table), len(folder.images))):
                found.append((score, name, table_settings(table, path), path, start))
    if not found:
        raise AuditError(
            f"No column of a table names the images. Tables tried: {listing(names)}. "
            f"{' '.join(faults)} Name the right one with --table."
        )
    _, name, settings, path, start = max(found, key=lambda entry: entry[0])
    if start:
        settings = {"path_template": f"{start}{{{path}}}", **settings}
    else:
        settings["columns"] = {"path": path, **settings["columns"]}
    return {"format": "table", "root": str(folder.root), "metadata": name, **settings}
