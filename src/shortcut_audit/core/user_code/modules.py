"""The modules that a user's function may import, found without running it."""

import ast
import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from shortcut_audit.core.user_code.functions import code_file

PLACE = re.compile(r"[\w ./-]{0,200}")
DOTTED = re.compile(r"[\w.]{1,200}")


def modules_of(function: str) -> set[Path]:
    """The user's modules that the function may import, even indirectly.

    For a function of an installed package, these are all of the package's modules.
    """
    name, file = function.rpartition(":")[0], code_file(function)
    roots, modules = [*([file.parent] if file else []), Path(), *_python_path()], set[Path]()
    waiting = [file] if file else [path for root in roots for path in _files_of(root, name)]
    if not waiting and (package := importlib.util.find_spec(name.partition(".")[0])):
        folders = map(Path, package.submodule_search_locations or [])
        return {Path(package.origin or ""), *(path for f in folders for path in f.rglob("*.py"))}
    while waiting:
        if (module := waiting.pop()) not in modules:
            modules.add(module)
            with contextlib.suppress(SyntaxError, OSError):  # Loading the model reports these.
                waiting += _imported(module, roots)
    return modules


def files_named_in(module: Path) -> Iterator[Path]:
    """The files whose names stand in the module as text, from the working folder or beside it."""
    with contextlib.suppress(SyntaxError, OSError):  # Importing the module will say so.
        for node in ast.walk(ast.parse(module.read_bytes())):
            if (
                isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and len(node.value) < 200
            ):
                paths = Path(node.value), module.parent / node.value
                yield from (path for path in paths if path.is_file())


def is_users(path: Path) -> bool:
    ours = Path(__file__).resolve().parents[2]
    installed = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
    return not ("site-packages" in path.parts or any(map(path.is_relative_to, (ours, *installed))))


def _python_path() -> list[Path]:
    return [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _imported(module: Path, roots: list[Path]) -> Iterator[Path]:
    """Any string in the module may name another module, or a folder to add to `roots`."""
    source = module.read_bytes()
    nodes = list(ast.walk(ast.parse(source)))
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    if b"sys.path" in source:
        starts = Path(), module.parent, module.parent / ".."
        places = (
            start / text for start in starts for text in ["", *texts] if PLACE.fullmatch(text)
        )
        roots += [
            folder for folder in dict.fromkeys(places) if folder.is_dir() and folder not in roots
        ]
    is_dynamic = re.search(rb"import_module|__import__", source)
    names = [text for text in texts if is_dynamic and DOTTED.fullmatch(text)]
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            name = f"{getattr(node, 'module', None) or ''}.{alias.name}"
            if level := getattr(node, "level", 0):
                yield from _files_of(module.parent.joinpath(*[".."] * (level - 1)), name)
            elif not name.lstrip(".").startswith(__name__.partition(".")[0]):
                names.append(name)
    yield from (file for name in names for root in roots for file in _files_of(root, name))


def _files_of(folder: Path, name: str) -> Iterator[Path]:
    for part in filter(None, name.split(".")):
        folder /= part
        files = Path(f"{folder}.py"), folder / "__init__.py"
        yield from (Path(os.path.normpath(file)) for file in files if file.is_file())
