import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from helpers import HOME
from studies import BIN, assert_same_tables, run

IMPORTING = """
from shortcut_audit.api import SNAKEFILE

module audit:
    snakefile: SNAKEFILE
    config: {"study": "smoke.yaml", "seed": 0}
    pathvars: results="audits"

use rule * from audit as audit_*

onstart:
    audit.onstart()

rule all:
    default_target: True
    input: rules.audit_samples.input[0]
    output: "mine.parquet"
    shell: "cp {input} {output}"
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The bin folder of an environment that has our wheel, and borrows the other packages."""
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run([*pip, "wheel", "--no-deps", "--no-build-isolation", HOME], folder)
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    run(
        [*pip, "--python", folder / "bin/python", "install", "--no-deps", *folder.glob("*.whl")],
        folder,
    )
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def test_from_a_wheel_and_on_one_core_the_tables_are_the_same(installed, smoke, tmp_path):
    command = [installed / "shortcut-audit", "run", "smoke", "--cores", "1", "--printshellcmds"]
    said = run(command, tmp_path)
    assert f"{installed.parent}/lib" in said
    assert str(HOME / "src") not in said
    assert_same_tables(tmp_path / "results/smoke", smoke)


def test_another_workflow_imports_ours_as_a_module(smoke, tmp_path):
    (tmp_path / "Snakefile").write_text(IMPORTING)
    (tmp_path / "theirs.yaml").write_text("colour: red")
    shutil.copy(HOME / "config/studies/smoke.yaml", tmp_path)
    command = [BIN / "snakemake", "--cores", "2", "--configfile", "theirs.yaml"]
    assert "fits its data" in run(command, tmp_path)
    assert (tmp_path / "mine.parquet").read_bytes() == (smoke / "samples.parquet").read_bytes()
    assert "audits/smoke/report.html" in run([*command, "-n", "audit_report"], tmp_path)
    assert not (tmp_path / "results").exists()
