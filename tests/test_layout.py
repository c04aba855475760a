import re
from graphlib import TopologicalSorter

import pytest

from shortcut_audit.audits.registry import AUDITS
from shortcut_audit.pipeline.planning.fingerprints import PACKAGE, imported_by

MODULES = sorted(PACKAGE.rglob("*.py"))
# These name files or open them. All else in an audit's folder is a computation.
MAY_TAKE_PATHS = re.compile(r"(steps|files)/.*|audit.py|.*config.py|diffusion/denoisers.py")


def modules_of(audit):
    return [file for file in MODULES if file.is_relative_to(PACKAGE / "audits" / audit)]


def test_no_modules_import_each_other_in_a_circle():
    order = TopologicalSorter({file: imported_by(file) for file in MODULES}).static_order()
    assert set(order) == set(MODULES)


@pytest.mark.parametrize("audit", AUDITS)
def test_only_the_entry_points_import_an_audit_from_outside_its_folder(audit):
    inside = set(modules_of(audit))
    importers = {
        file.relative_to(PACKAGE).parts[0]
        for file in set(MODULES) - inside
        if inside & set(imported_by(file))
    }
    assert inside
    assert importers <= {"api", "cli"}


@pytest.mark.parametrize("audit", AUDITS)
def test_computations_take_no_paths(audit):
    names = [
        file.relative_to(PACKAGE / "audits" / audit).as_posix()
        for file in modules_of(audit)
        if "pathlib" in file.read_text()
    ]
    assert [name for name in names if not MAY_TAKE_PATHS.fullmatch(name)] == []
