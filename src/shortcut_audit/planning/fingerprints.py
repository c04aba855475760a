"""A hash of the code that a step uses. Snakemake itself does not notice edits to a module."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


@cache
def fingerprint(step: str) -> str:
    return _digest(files_of(step))


def package_fingerprint() -> str:
    return _digest(path for path in PACKAGE.rglob("*") if _is_source(path))


def files_of(step: str) -> set[Path]:
    """The step, every module it imports directly or not, and the templates beside those."""
    found: set[Path] = set()
    waiting = [PACKAGE / "steps" / f"{step}.py"]
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _imports(module)
    folders = {module.parent / "templates" for module in found}
    return found | {path for folder in folders for path in folder.glob("*") if _is_source(path)}


@cache
def _imports(module: Path) -> list[Path]:
    stems = [
        PACKAGE.parent.joinpath(*name.split("."))
        for name in _imported_names(ast.parse(module.read_bytes(), module))
        if name.startswith(f"{PACKAGE.name}.")
    ]
    options = [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py")]
    # Matched by exact name: some file systems would take the class `Zoo` for the module `zoo`.
    return [path for path in options if path.is_file() and path in path.parent.iterdir()]


def _imported_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _is_source(path: Path) -> bool:
    return path.suffix in (".py", ".html", ".css") and not path.name.startswith(".")


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
