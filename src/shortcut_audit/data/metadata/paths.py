"""From a table's cells to image files under the root."""

import filecmp
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import chain

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.images.containers import file_of
from shortcut_audit.data.images.picture import image_suffix
from shortcut_audit.data.tables.columns import column, each_value, places

FIELD = re.compile(r"\{([^{}]+)\}")
ABSOLUTE = r"/|[A-Za-z]:/"
MAX_PREFIXES = 20
FOUND = "found"
NOT_FOUND = "missing"
OUTSIDE = "outside"
AMBIGUOUS = "ambiguous"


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
    return folders, paths.mask(blank, "").rename(" and ".join(FIELD.findall(template)))


def locate(
    paths: pd.Series,
    folders: str,
    folder: Folder,
    allow_outside: bool,
    problems: list[str],
    takes_series: bool = False,
) -> tuple[pd.Series, pd.Series]:
    """Paths relative to the root and spelled as on disk, and whether each is a usable file."""
    disk = _Disk(folder, allow_outside, takes_series)
    search = cache(lambda: Search(folder, folders))
    paths = disk.without_foreign_prefixes(each_value(paths, disk.tidy), search)
    states = each_value(paths, lambda path: NOT_FOUND if folders else disk.state(path))
    if (lost := (states == NOT_FOUND) & (paths != "")).any():
        matches = search().matches
        choices = [disk.choose(path, matches(path)) for path in paths[lost].tolist()]
        paths.loc[lost], states.loc[lost] = (list(values) for values in zip(*choices, strict=True))
    if len(outside := paths[states == OUTSIDE]):
        problems.append(
            f"{places(outside)}: the path, or a link on it, leaves the dataset's root "
            f"{folder.root}. Choose a root that holds all images, or set "
            "dataset.allow_outside_root to true."
        )
    if len(ambiguous := paths[states == AMBIGUOUS]):
        first, second, *_ = matches(ambiguous.iloc[0])
        problems.append(
            f"{places(ambiguous)}: different files fit, such as {first!r} and {second!r}. "
            "Name the folder and the suffix in dataset.path_template."
        )
    return paths, states != NOT_FOUND


class Search:
    """Finds a path in any letter case, with or without its suffix, below wildcard folders."""

    def __init__(self, folder: Folder, folders: str) -> None:
        parts = [
            "(?:[^/]+/)*" if part == "**" else re.escape(part).replace(r"\*", "[^/]*") + "/"
            for part in fold(folders).split("/")[:-1]
        ]
        self._admits = cache(re.compile("".join(parts)).fullmatch)
        self._images, self._by_ending = folder.images, cache(self._index)

    def _index(self, parts: int) -> dict[str, list[str]]:
        """Indexes the images by the last `parts` parts of their paths.

        The name alone is not enough, since nearly all files may share it.
        """
        index = defaultdict(list)
        for path in self._images:
            index[without_suffix("/".join(fold(path).split("/")[-parts:]))].append(path)
        return index

    def matches(self, path: str) -> list[str]:
        wanted = fold(path)
        stem = without_suffix(wanted)

        def fits(candidate: str) -> bool:
            name = without_suffix(fold(candidate)) if wanted == stem else fold(candidate)
            return name.endswith(wanted) and bool(self._admits(name.removesuffix(wanted)))

        return list(filter(fits, self._by_ending(wanted.count("/") + 1).get(stem, [])))


def without_suffix(path: str) -> str:
    return path.removesuffix(image_suffix(path))


class _Disk:
    """Works on plain strings: making a `Path` of each row would take longer than all the rest."""

    def __init__(self, folder: Folder, allow_outside: bool, takes_series: bool) -> None:
        self._folder, self._allow_outside, self._takes_series = folder, allow_outside, takes_series
        self._root = folder.root.resolve().as_posix().rstrip("/") + "/"
        self._unresolved_root = posixpath.normpath(folder.root.absolute().as_posix()) + "/"
        self._folder_is_inside = cache(self._lies_inside)

    def tidy(self, path: str) -> str:
        path = path and posixpath.normpath(path.replace("\\", "/"))
        return path.removeprefix(self._root).removeprefix(self._unresolved_root)

    def without_foreign_prefixes(self, paths: pd.Series, search: Callable[[], Search]) -> pd.Series:
        """Drop the prefixes that paths have from other machines, or from the root's own name."""
        start = f"{ABSOLUTE}|{re.escape(self._folder.root.absolute().name)}/"
        for _ in range(MAX_PREFIXES):
            foreign = paths[paths.str.match(start)]
            probes = foreign.iloc[:: max(1, len(foreign) // 20)].tolist()
            if any(os.path.exists(os.path.join(self._root, probe)) for probe in probes):
                break
            cuts = [(p[: at.end()], p[at.end() :]) for p in probes for at in re.finditer("/+", p)]
            exact = (cut for cut, rest in cuts if os.path.isfile(self._root + rest))
            loose = (cut for cut, rest in cuts if search().matches(rest))
            if not (prefix := next(chain(exact, loose), None)):
                break
            paths = paths.str.removeprefix(prefix)
        return paths

    def state(self, path: str) -> str:
        path = file_of(path)
        if not self._allow_outside and re.match(rf"\.\.(/|$)|{ABSOLUTE}", path):
            return OUTSIDE
        try:
            mode = os.lstat(os.path.join(self._root, path)).st_mode
        except (OSError, ValueError):
            return NOT_FOUND
        if self._takes_series and os.path.isdir(series := os.path.join(self._root, path)):
            states = {self.state(f"{path}/{name}") for name in os.listdir(series)}
            return OUTSIDE if OUTSIDE in states else FOUND
        if stat.S_ISLNK(mode):
            inside, is_file = self._is_inside(path), os.path.isfile(os.path.join(self._root, path))
        else:
            inside, is_file = self._folder_is_inside(path.rpartition("/")[0]), stat.S_ISREG(mode)
        return NOT_FOUND if not is_file else FOUND if inside or self._allow_outside else OUTSIDE

    def choose(self, path: str, matches: list[str]) -> tuple[str, str]:
        """Some mirrors ship each image twice, and equal copies leave no doubt."""
        if not matches:
            return path, self.state(path)
        first, *others = (self._root + match for match in matches)
        if all(filecmp.cmp(first, other, shallow=False) for other in others):
            return matches[0], self.state(matches[0])
        return path, AMBIGUOUS

    def _lies_inside(self, folder: str) -> bool:
        """A folder that is not a link reuses its parent's result.

        This saves time, since each image may have a folder of its own.
        """
        if self._allow_outside or not folder:
            return True
        is_plain, parent = not os.path.islink(self._root + folder), folder.rpartition("/")[0]
        return (is_plain and self._folder_is_inside(parent)) or self._is_inside(folder)

    def _is_inside(self, path: str) -> bool:
        return (os.path.realpath(os.path.join(self._root, path)) + "/").startswith(self._root)
