"""Every file that a finished model is made from. When one changes, it is another model."""

import ast
import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from shortcut_audit.core.errors import AuditError
from shortcut_audit.study.finished import Definition, Preprocessing, code_file

PLACE, DOTTED = re.compile(r"[\w ./-]{0,200}"), re.compile(r"[\w.]{1,200}")


def made_from(model: Definition) -> list[Path]:
    others = set(prepared_by(model.preprocessing))
    if model.factory:
        others |= _modules(model.factory)
    elif model.form == "onnx" and importlib.util.find_spec("onnx"):
        others |= set(_external_data(model.files[0]))
    return [*model.files, *sorted(file for file in others - set(model.files) if file.is_file())]


def prepared_by(preprocessing: Preprocessing) -> list[Path]:
    """Those of the files that may decide how its images are prepared."""
    files = _modules(preprocessing.input.transform) if preprocessing.input.transform else set()
    if preprocessing.hub and (folder := Path(preprocessing.hub).expanduser()).is_dir():
        # Git and the hub's client keep their own records in hidden folders.
        inside = (file.relative_to(folder) for file in folder.rglob("*"))
        files |= {folder / file for file in inside if not file.parts[0].startswith(".")}
    return sorted(file for file in files if file.is_file())


def _modules(function: str) -> set[Path]:
    """The user's own that it may import, directly or not; or all of an installed package."""
    name, file = function.rpartition(":")[0], code_file(function)
    roots, found = [*([file.parent] if file else []), Path(), *_own_search_path()], set[Path]()
    waiting = [file] if file else [own for root in roots for own in _files_of(root, name)]
    if not waiting and (package := importlib.util.find_spec(name.partition(".")[0])):
        folders = map(Path, package.submodule_search_locations or [])
        return {Path(package.origin or ""), *(own for f in folders for own in f.rglob("*.py"))}
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            with contextlib.suppress(SyntaxError, OSError):  # Opening the model will say so.
                waiting += _imported(module, roots)
    return found


def require_watched(model: Definition) -> None:
    """Once it has run. A module whose name its code computes would change unnoticed."""
    watched = {file.resolve() for file in made_from(model)}
    homes = [file.parent.resolve() for file in model.files if file.suffix == ".py"]
    for module in list(sys.modules.values()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "").resolve()
        is_local = any(file.is_relative_to(home) for home in homes) and _is_users(file)
        if is_local and file.suffix == ".py" and file not in watched:
            raise AuditError(
                f"The model {model.name} loads {file} in a way that we cannot follow, so a change "
                "to it would go unnoticed. Import it by its name too, in the model's own file."
            )


def _is_users(path: Path) -> bool:
    ours = Path(__file__).resolve().parents[2]
    installed = (Path(own).resolve() for own in (sys.prefix, sys.base_prefix))
    return not ("site-packages" in path.parts or any(map(path.is_relative_to, (ours, *installed))))


def _own_search_path() -> list[Path]:
    return [Path(own) for own in os.environ.get("PYTHONPATH", "").split(os.pathsep) if own]


def _imported(module: Path, roots: list[Path]) -> Iterator[Path]:
    """Any text in it may be a module's name, or a folder that it adds to `roots`."""
    source = module.read_bytes()
    nodes = list(ast.walk(ast.parse(source)))
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    if b"sys.path" in source:
        starts = Path(), module.parent, module.parent / ".."
        places = (
            start / text for start in starts for text in ["", *texts] if PLACE.fullmatch(text)
        )
        roots += [own for own in dict.fromkeys(places) if own.is_dir() and own not in roots]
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


def _external_data(file: Path) -> Iterator[Path]:
    import onnx

    with contextlib.suppress(Exception):  # Opening the model will say what is wrong with it.
        graph = onnx.load(file, load_external_data=False).graph
        constants = (attribute.t for node in graph.node for attribute in node.attribute)
        for tensor in (*graph.initializer, *constants):
            places = (entry.value for entry in tensor.external_data if entry.key == "location")
            yield from (file.parent / place for place in places)
