"""A hash of the code that a step uses. Snakemake itself does not notice edits to a module.

A module is hashed by its syntax tree without docstrings, so a reworded comment reruns nothing.
"""

import ast
import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from shortcut_audit.core.files import write_text

PACKAGE = Path(__file__).resolve().parents[2]
# Parsing every module would add seconds to each start of Snakemake.
CACHE = PACKAGE / "__pycache__" / "fingerprints.json"


class Source(NamedTuple):
    digest: str
    imports: list[str]


@cache
def fingerprint(*modules: str) -> str:
    return _digest(files_of(*modules))


@cache
def package_fingerprint() -> str:
    return _digest(_sources())


def files_of(*modules: str) -> set[Path]:
    """Returns the modules, all that they import even indirectly, and the templates beside them."""
    reached: set[Path] = set()
    pending = [_modules()[name] for name in modules]
    while pending:
        if (file := pending.pop()) not in reached:
            reached.add(file)
            pending += imported_by(file)
    folders = {file.parent / "templates" for file in reached}
    return reached | {file for file in _templates() if file.parent in folders}


def imported_by(file: Path) -> list[Path]:
    return [_modules()[name] for name in _sources()[file].imports if name in _modules()]


@cache
def _modules() -> dict[str, Path]:
    """Maps exact names to files: some file systems would take the class `Zoo` for `zoo.py`."""
    files = (file for file in _sources() if file.suffix == ".py")
    stems = {file: file.relative_to(PACKAGE.parent).with_suffix("") for file in files}
    return {".".join(stem.parts).removesuffix(".__init__"): file for file, stem in stems.items()}


@cache
def _templates() -> list[Path]:
    return [file for file in _sources() if file.suffix != ".py"]


@cache
def _sources() -> dict[Path, Source]:
    cached: dict[str, Source] = {}
    with contextlib.suppress(OSError, ValueError):
        cached = {key: Source(*fields) for key, fields in json.loads(CACHE.read_bytes()).items()}
    sources, current = {}, {}
    for file in PACKAGE.rglob("[!.]*"):
        if file.suffix in (".py", ".html", ".css", ".js", ".svg"):
            content = file.read_bytes().replace(b"\r\n", b"\n")
            key = hashlib.sha256(content).hexdigest()
            sources[file] = current[key] = (
                cached.get(key) or _parsed(file, content) or Source(key, [])
            )
    if current != cached:
        with contextlib.suppress(OSError):  # The package may be installed read-only.
            write_text(json.dumps(current), CACHE)
    return sources


def _parsed(file: Path, content: bytes) -> Source | None:
    if file.suffix != ".py":
        return None
    tree = _WithoutDocstrings().visit(ast.parse(content, file))
    return Source(hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), sorted(_imports(tree)))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith(PACKAGE.name):
            yield str(node.module)
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(
        "".join(_sources()[file].digest for file in sorted(files)).encode()
    ).hexdigest()
