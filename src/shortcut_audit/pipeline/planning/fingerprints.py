"""A hash of the code that a step uses. Snakemake itself does not notice edits to a module.

A step uses the functions, classes and constants that it names, those that these name, and so on.
Each is hashed by its syntax tree without docstrings, so a reworded comment reruns nothing, and
neither does an edit to another function in the same file.
"""

import ast
import contextlib
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from shortcut_audit.core.files import write_text

PACKAGE = Path(__file__).resolve().parents[2]
# Parsing every module would add seconds to each start of Snakemake.
CACHE = PACKAGE / "__pycache__" / "definitions.json"
# This name stands for a module's statements that define nothing, which run on every import.
ON_IMPORT = ""

# Each name in a module, with the hash of its code and the dotted names that this code refers to.
# A name of the same module starts with a dot.
Definitions = dict[str, tuple[str, list[str]]]


@cache
def fingerprint(*names: str) -> str:
    """Hashes all that these modules, or these functions as `module.function`, may use."""
    reached, pending = set[tuple[str, str]](), [own for name in names for own in _resolved(name)]
    while pending:
        if (definition := pending.pop()) not in reached:
            reached.add(definition)
            pending += _used_by(*definition)
    folders = {module.rpartition(".")[0] for module, _ in reached}
    templates = {(f"{folder}.templates", ON_IMPORT) for folder in folders}
    return _digest(reached | {template for template in templates if template[0] in modules()})


@cache
def package_fingerprint() -> str:
    return _digest((module, name) for module, names in modules().items() for name in names)


@cache
def modules() -> dict[str, Definitions]:
    """Maps each module to its definitions. A folder of templates counts as one definition."""
    cached: dict[str, Definitions] = {}
    with contextlib.suppress(OSError, ValueError):
        cached = json.loads(CACHE.read_bytes())
    found, current = dict[str, Definitions](), dict[str, Definitions]()
    for file in PACKAGE.rglob("[!.]*.py"):
        key = _hash(source := file.read_text(encoding="utf-8"))
        found[_dotted(file.with_suffix(""))] = current[key] = cached.get(key) or _parsed(source)
    for folder in PACKAGE.rglob("templates"):
        texts = (file.read_text(encoding="utf-8") for file in sorted(folder.glob("[!.]*.*")))
        found[_dotted(folder)] = {ON_IMPORT: (_hash("".join(texts)), [])}
    if current.keys() != cached.keys():
        with contextlib.suppress(OSError):  # The package may be installed read-only.
            write_text(json.dumps(current), CACHE)
    return found


def is_imported(module: str, name: str) -> bool:
    """Whether a module only imports a name from another of ours."""
    return any(own[0] != "." and own.endswith(f".{name}") for own in modules()[module][name][1])


@cache
def _used_by(module: str, name: str) -> list[tuple[str, str]]:
    references = (module + own if own[0] == "." else own for own in modules()[module][name][1])
    return [(module, ON_IMPORT), *(own for name in references for own in _resolved(name))]


def _resolved(dotted: str) -> list[tuple[str, str]]:
    module, _, name = dotted.rpartition(".")
    if name in modules().get(module, {}):
        return [(module, name)]
    return [(dotted, name) for name in modules().get(dotted, {})]


def _parsed(source: str) -> Definitions:
    statements = defaultdict[str, list[ast.stmt]](list, {ON_IMPORT: []})
    for statement in _WithoutDocstrings().visit(ast.parse(source)).body:
        for name, own in _defined_by(statement):
            statements[name].append(own)
    return {
        name: (_hash("\n".join(map(ast.unparse, own))), sorted({*_references(own, statements)}))
        for name, own in statements.items()
    }


def _defined_by(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name, statement
        case ast.ImportFrom(module=module, names=aliases):
            yield from ((a.asname or a.name, ast.ImportFrom(module, [a], 0)) for a in aliases)
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            yield name, statement
        case ast.AugAssign(ast.Name(name)):
            yield name, statement
        case ast.Assign([ast.Tuple(targets)]) if all(isinstance(t, ast.Name) for t in targets):
            yield from ((ast.unparse(target), statement) for target in targets)
        case ast.Import([alias]) if not alias.name.startswith(PACKAGE.name):
            yield alias.asname or alias.name.partition(".")[0], statement
        case ast.If(ast.Name("TYPE_CHECKING")):
            pass
        case _:
            yield ON_IMPORT, statement


def _references(statements: list[ast.stmt], defined: Iterable[str]) -> Iterator[str]:
    """A string counts too, since it may be an annotation or name a module."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Name(str(name)) | ast.Constant(str(name)) if name and name in defined:
                yield f".{name}"
            case ast.Constant(str(name)) | ast.alias(name) if name.startswith(f"{PACKAGE.name}."):
                yield name
            case ast.ImportFrom(str(module), aliases) if module.startswith(PACKAGE.name):
                yield from (f"{module}.{alias.name}" for alias in aliases)


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _dotted(path: Path) -> str:
    return ".".join(path.relative_to(PACKAGE.parent).parts).removesuffix(".__init__")


def _digest(definitions: Iterable[tuple[str, str]]) -> str:
    return _hash("".join(modules()[module][name][0] for module, name in sorted(definitions)))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
