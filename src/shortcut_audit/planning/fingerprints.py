"""A hash of the code that a step uses. Snakemake itself does not notice edits to a module."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IMPORT = re.compile(r"^ *(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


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
    names = _imported_names(module.read_text("utf-8"))
    return [_modules()[name] for name in names if name in _modules()]


@cache
def _modules() -> dict[str, Path]:
    """By exact name: some file systems would take the class `Zoo` for the module `zoo`."""
    stems = {
        path: path.relative_to(PACKAGE.parent).with_suffix("") for path in PACKAGE.rglob("*.py")
    }
    return {".".join(stem.parts).removesuffix(".__init__"): path for path, stem in stems.items()}


def _imported_names(code: str) -> Iterator[str]:
    """Parsing every module would add half a second to each start of Snakemake."""
    for module, names in IMPORT.findall(code):
        yield module
        yield from (f"{module}.{name}" for name in re.findall(r"\w+", names))


def _is_source(path: Path) -> bool:
    return path.suffix in (".py", ".html", ".css") and not path.name.startswith(".")


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
