import shutil

import pytest
from helpers import HOME
from studies import (
    BIN,
    assert_same_tables,
    install,
    jobs_done,
    kill_moments,
    run,
    run_and_kill,
    tables_in,
    wheel_in,
)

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


@pytest.mark.slow
def test_from_a_wheel_on_one_core_and_killed_twice_the_tables_are_the_same(smoke, tmp_path):
    """All three in one run, because each takes long."""
    command = install(wheel_in(tmp_path), tmp_path / "environment")
    (empty := tmp_path / "empty").mkdir()
    results = empty / "results/smoke"
    settings = ["-p", "--verbose", "--cores", "1", "--config", "checkpoint_seconds=0.2"]
    study = [command, "run", "smoke", *settings]
    for moment in kill_moments(2, jobs_done(smoke)):
        assert run_and_kill(study, empty, results, moment)
    said = run(study, empty)
    assert str(tmp_path / "environment/lib") in said
    assert str(HOME / "src") not in said
    assert_same_tables(results, smoke)
    assert not [*results.rglob(".partial-*"), *results.glob("jobs/unfinished/*")]
    assert "results/phantom/report.html" in run([command, "run", "-n"], empty)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda, and downloads gigabytes")
def test_the_conda_environments_run_every_rule(smoke, tmp_path):
    command = install(wheel_in(tmp_path), tmp_path / "environment")
    run([command, "run", "smoke", "--software-deployment-method", "conda"], tmp_path)
    assert tables_in(tmp_path / "results/smoke") == tables_in(smoke)
    assert len(list(tmp_path.glob(".snakemake/conda/*/bin/python"))) == 2


@pytest.mark.slow
def test_another_workflow_imports_ours_as_a_module(smoke, tmp_path):
    (tmp_path / "Snakefile").write_text(IMPORTING)
    (tmp_path / "theirs.yaml").write_text("colour: red")
    shutil.copy(HOME / "config/studies/smoke.yaml", tmp_path)
    command = [BIN / "snakemake", "--cores", "2", "--configfile", "theirs.yaml"]
    assert "fits its data" in run(command, tmp_path)
    assert (tmp_path / "mine.parquet").read_bytes() == (smoke / "samples.parquet").read_bytes()
    assert "audits/smoke/report.html" in run([*command, "-n", "audit_report"], tmp_path)
    assert not (tmp_path / "results").exists()
