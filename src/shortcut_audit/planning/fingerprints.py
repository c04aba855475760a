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


@cache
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
    names = _imported_names(ast.parse(module.read_bytes(), module))
    return [_modules()[name] for name in names if name in _modules()]


@cache
def _modules() -> dict[str, Path]:
    """By exact name: some file systems would take the class `Zoo` for the module `zoo`."""
    stems = {
        path: path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py")
    }
    return {".".join(stem.parts).removesuffix(".__init__"): path for path, stem in stems.items()}


def _imported_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):  # An expression holds no import.
            yield from _imported_names(child)


def _is_source(path: Path) -> bool:
    return path.suffix in (".py", ".html", ".css") and not path.name.startswith(".")


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
