"""Every file that a finished model is made from. When one changes, it is another model."""

import ast
import contextlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from shortcut_audit.study.finished import Definition, Preprocessing, code_file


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
    """Those beside it that it imports, directly or not; or all of an installed package."""
    name, file = function.rpartition(":")[0], code_file(function)
    root, found = file.parent if file else Path(), set[Path]()
    waiting = [file] if file else list(_files_of(root, name))
    if not waiting and (package := importlib.util.find_spec(name.partition(".")[0])):
        folders = map(Path, package.submodule_search_locations or [])
        return {Path(package.origin or ""), *(own for f in folders for own in f.rglob("*.py"))}
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            with contextlib.suppress(SyntaxError):  # Opening the model will say so.
                waiting += _imported(module, root)
    return found


def _imported(module: Path, root: Path) -> Iterator[Path]:
    """The standard library's modulefinder fails on a package without __init__.py."""
    for node in ast.walk(ast.parse(module.read_bytes())):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            level = getattr(node, "level", 0)
            start = module.parent.joinpath(*[".."] * (level - 1)) if level else root
            yield from _files_of(start, f"{getattr(node, 'module', None) or ''}.{alias.name}")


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
