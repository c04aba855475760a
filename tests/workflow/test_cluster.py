import os
import re
import shutil
import subprocess

import pytest
from studies import RUN, assert_same_tables, jobs_done, run

# The cluster of .ci/slurm has no accounting database, and is one machine.
QUICK = [
    "--jobs",
    "3",
    "--max-threads",
    "2",
    "--retries",
    "0",
    "--seconds-between-status-checks",
    "1",
]
SQUEUE = ["--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", "1"]
QSUB = """#!/bin/sh
echo "$@" >> submitted.txt
for script; do :; done
"$script" >> .snakemake/log/jobs.txt 2>&1 &
echo $!
"""


@pytest.fixture
def slurm():
    if not shutil.which("sinfo") or subprocess.run(["sinfo"], capture_output=True).returncode:
        pytest.skip("needs a SLURM cluster: see docs/development.md")


@pytest.mark.long
def test_a_model_trained_through_slurm_is_that_of_a_local_run(slurm, smoke, finished):
    target, folder = (
        "results/smoke/models/shortcut/small/seed-0/unmarked.safetensors",
        finished.folder,
    )
    (folder / target).unlink()
    said = run(
        [*RUN, finished.study, target, "--verbose", "--on", "slurm", *QUICK, *SQUEUE],
        folder,
        timeout=600,
    )
    assert "has been submitted with SLURM jobid" in said
    assert (folder / target).read_bytes() == (smoke.parents[1] / target).read_bytes()


@pytest.mark.slow
def test_through_slurm_the_tables_are_those_of_a_local_run(slurm, smoke, tmp_path):
    said = run(
        [*RUN, "smoke", "--verbose", "--on", "slurm", *QUICK, *SQUEUE], tmp_path, timeout=1500
    )
    assert_same_tables(tmp_path / "results/smoke", smoke)
    submitted = len(re.findall("has been submitted with SLURM jobid", said))
    assert 30 < submitted < jobs_done(smoke) - 10
    assert "Nothing to be done" in run([*RUN, "smoke", "--verbose"], tmp_path)


@pytest.mark.slow
def test_the_generic_profile_hands_each_job_to_a_command(smoke, tmp_path):
    (qsub := tmp_path / "qsub").write_text(QSUB)
    qsub.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    run(
        [*RUN, "smoke", "samples", "--on", "generic", *QUICK],
        tmp_path,
        env=environment,
        timeout=600,
    )
    assert_same_tables(tmp_path / "results/smoke/checks", smoke / "checks")
    submitted = (tmp_path / "submitted.txt").read_text().splitlines()
    assert len(submitted) == 4 < jobs_done(tmp_path / "results/smoke")
    assert "select=1:ncpus=2:mem=4000mb:ngpus=0 -l walltime=900 " in submitted[0]


def test_with_cuda_the_networks_alone_ask_for_a_gpu(project):
    plan = project.snakemake("-n", "--config", "device=cuda")
    gpus = dict(
        re.findall(r"^ *(?:local)?rule (\w+):\n(?:.+\n)*? +resources:.*gpu=(\d)", plan, re.M)
    )
    assert gpus["train_marked"] == gpus["explain"] == "1"
    assert gpus["decode"] == gpus["score_stress"] == "0"
