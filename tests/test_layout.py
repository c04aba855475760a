import re
from graphlib import TopologicalSorter

import grimp
import pytest

from shortcut_audit.audits.registry import AUDITS
from shortcut_audit.pipeline.planning.fingerprints import PACKAGE

MODULES = sorted(PACKAGE.rglob("*.py"))
# These name files or open them. All else in an audit's folder is a computation.
MAY_TAKE_PATHS = re.compile(
    r"steps/.*|(steps|audit|config|results|inputs|sampler|zoo|selection_files|standalone)\.py"
)


GRAPH = grimp.build_graph(PACKAGE.name, exclude_type_checking_imports=True, cache_dir=None)


def modules_of(audit):
    return [file for file in MODULES if file.is_relative_to(PACKAGE / "audits" / audit)]


def test_no_modules_import_each_other_in_a_circle():
    imports = {module: GRAPH.find_modules_directly_imported_by(module) for module in GRAPH.modules}
    assert set(TopologicalSorter(imports).static_order()) == GRAPH.modules


@pytest.mark.parametrize("audit", AUDITS)
def test_only_the_entry_points_import_an_audit_from_outside_its_folder(audit):
    inside = GRAPH.find_descendants(package := f"{PACKAGE.name}.audits.{audit}")
    # The study is made of the audits' settings.
    importers = {
        importer.split(".")[1]
        for module in inside - {f"{package}.config"}
        for importer in GRAPH.find_modules_that_directly_import(module) - inside
    }
    of_settings = GRAPH.find_modules_that_directly_import(f"{package}.config") - inside
    assert importers <= {"api", "cli"}
    assert {importer.split(".")[1] for importer in of_settings} <= {"api", "cli", "study"}


@pytest.mark.parametrize("audit", AUDITS)
def test_computations_take_no_paths(audit):
    names = [
        file.relative_to(PACKAGE / "audits" / audit).as_posix()
        for file in modules_of(audit)
        if "pathlib" in file.read_text()
    ]
    assert [name for name in names if not MAY_TAKE_PATHS.fullmatch(name)] == []
