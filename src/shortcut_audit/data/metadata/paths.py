"""From a table's cells to image files under the root."""

import filecmp
import os
import posixpath
import re
from collections import defaultdict

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.metadata.reading import column

FIELD = re.compile(r"\{([^{}]+)\}")
ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def fill_template(table: pd.DataFrame, template: str) -> tuple[str, pd.Series]:
    """The template's leading folders with wildcards, and each row's path below them."""
    template = template.replace("\\", "/")
    wild = re.match(r"[^{}]*\*[^{}/]*/", template)
    folders = wild[0] if wild else ""
    paths = pd.Series("", index=table.index, dtype="str")
    blank = pd.Series(False, index=table.index)
    for position, part in enumerate(FIELD.split(template.removeprefix(folders))):
        if position % 2:
            paths += column(table, part)
            blank |= column(table, part) == ""
        elif "*" in part:
            raise AuditError(
                f"The path template {template!r} may use * only in folders before its first "
                "{column}, as in 'part_*/{id}.png'."
            )
        else:
            paths += part
    return folders, paths.mask(blank, "")


def locate(paths: pd.Series, folders: str, folder: Folder, allow_outside: bool) -> pd.Series:
    """Paths relative to the root, spelled as on disk. One that is not found stays as given."""
    root = os.path.abspath(folder.root).replace(os.sep, "/").rstrip("/") + "/"  # noqa: PTH100
    roots = (root, folder.root.resolve().as_posix().rstrip("/") + "/")
    paths = _moved_here(paths.map(lambda path: _tidy(path, roots)), folder)
    outside = paths[paths.str.match(rf"\.\./|{ABSOLUTE.pattern}")]
    if len(outside) and not allow_outside:
        raise AuditError(
            f"Line {outside.index[0]}: the path {outside.iloc[0]!r} leaves the dataset's root "
            f"{folder.root} ({len(outside):,} do). Set dataset.root to a folder that holds all "
            "images, or set dataset.allow_outside_root to true."
        )
    lost = [bool(path) and (bool(folders) or not os.path.isfile(root + path)) for path in paths]  # noqa: PTH113
    if not any(lost):
        return paths
    search = _Search(folder, folders)
    return paths.mask(pd.Series(lost, index=paths.index), paths[lost].map(search.find))


def _tidy(path: str, roots: tuple[str, ...]) -> str:
    if not path:
        return path
    path = posixpath.normpath(path.replace("\\", "/"))
    return next((path.removeprefix(root) for root in roots if path.startswith(root)), path)


def _moved_here(paths: pd.Series, folder: Folder) -> pd.Series:
    """Re-root absolute paths from another machine: one prefix, dropped from all that share it."""
    absolute = paths[paths.str.match(ABSOLUTE.pattern)]
    probes = list(absolute.iloc[:: max(1, len(absolute) // 20)])
    if any(map(os.path.exists, probes)):
        return paths
    for probe in probes:
        for slash in re.finditer("/", probe):
            if (folder.root / probe[slash.end() :].lstrip("/")).is_file():
                return paths.str.removeprefix(probe[: slash.end()])
    return paths


class _Search:
    """Finds a path in any letter case, below the folders that a wildcard pattern admits."""

    def __init__(self, folder: Folder, folders: str) -> None:
        self.root = folder.root
        parts = [
            "(?:[^/]+/)*" if part == "**" else re.escape(part).replace(r"\*", "[^/]*") + "/"
            for part in fold(folders).split("/")[:-1]
        ]
        self.folders = re.compile("".join(parts))
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for path in folder.images:
            self.by_name[fold(path.rpartition("/")[2])].append(path)

    def find(self, path: str) -> str:
        wanted = fold(path)
        found = [
            candidate
            for candidate in self.by_name.get(wanted.rpartition("/")[2], [])
            if (folded := fold(candidate)).endswith(wanted)
            and self.folders.fullmatch(folded.removesuffix(wanted))
        ]
        for other in found[1:]:
            if not filecmp.cmp(self.root / found[0], self.root / other, shallow=False):
                raise AuditError(
                    f"The path {path!r} fits both {found[0]!r} and {other!r}, which differ. "
                    "Name the folder in dataset.path_template."
                )
        return found[0] if found else path
