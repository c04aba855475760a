import os
import resource
import shutil
import signal
import subprocess
import time

import psutil
import pytest
from helpers import write_dataset
from studies import RUN, assert_same_tables, jobs_done, run

from shortcut_audit.api import read_table
from shortcut_audit.cli.running.run import INTERRUPTED_STATUS
from shortcut_audit.pipeline.running.locks import claim

SMOKE = "config/studies/smoke.yaml"
ENDLESS = """
import os, pathlib, time, torch

class Net(torch.nn.Linear):
    def forward(self, images):
        if self.training:
            pathlib.Path("pid").write_text(str(os.getpid()))
            os.rename("pid", "started")
            time.sleep(600)
        return super().forward(images.mean(dim=(2, 3)))

def build(classes, channels, size):
    return Net(channels, classes)
"""


@pytest.mark.long
def test_a_job_ends_with_its_snakemake_and_then_resumes_its_training(smoke, finished):
    results = finished.folder / "results/smoke"
    target = "results/smoke/models/generators/vae.safetensors"
    (finished.folder / target).unlink()
    command = [*RUN, SMOKE, target, "--verbose", "--config", "checkpoint_seconds=0.1"]
    process = subprocess.Popen(command, cwd=finished.folder, stderr=subprocess.DEVNULL)
    while process.poll() is None and not list(results.glob("jobs/unfinished/*/*/generator.pt")):
        time.sleep(0.01)
    process.kill()
    assert "resuming after" in run(command, finished.folder)
    assert (finished.folder / target).read_bytes() == (smoke.parents[1] / target).read_bytes()


@pytest.mark.slow
def test_a_damaged_file_stops_the_run_and_the_advice_mends_it(smoke, finished):
    folder = "results/smoke/predictions/shortcut/small/seed-0/unmarked"
    finished.edit(f"{folder}/clean.csv", ",0.", ",0.0")
    said = finished.snakemake("shortcut", "--forcerun", "score_shortcut", succeeds=False)
    assert f"Delete {folder} and run again" in said
    assert "Traceback" not in said
    assert not (finished.folder / "results/smoke/shortcut/summary.parquet").exists()
    shutil.rmtree(finished.folder / folder)
    finished.snakemake("shortcut")
    assert_same_tables(finished.folder / "results/smoke/shortcut", smoke / "shortcut")


@pytest.mark.long
def test_a_failure_after_a_change_leaves_no_outdated_result_standing(finished):
    finished.edit(SMOKE, "training: {epochs: 8}", "training: {epochs: 1, learning_rate: 1e30}")
    first = "results/smoke/models/stress/scanner-A-to-B/small/seed-0.safetensors"
    assert "diverged" in finished.snakemake(first, succeeds=False)
    assert {"train_on_source", "score_stress"} <= finished.rules("stress", "-n")


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_next_run_is_whole(smoke, project):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    said = run([*RUN, SMOKE, "samples"], project.folder, succeeds=False, preexec_fn=limited)
    assert "The disk is full" in said
    assert "Traceback" not in said
    assert not list(project.folder.rglob("*images.npy"))
    run([*RUN, SMOKE, "samples"], project.folder)
    assert (project.folder / "results/smoke/images.npy").read_bytes() == (
        smoke / "images.npy"
    ).read_bytes()


@pytest.mark.slow
def test_two_studies_run_at_once_in_one_folder(smoke, project):
    command = [RUN[0].with_name("snakemake"), "samples", "--cores", "1", "--configfile", SMOKE]
    both = [
        subprocess.Popen([*command, "--config", f"name=s{n}", f"seed={n}"], cwd=project.folder)
        for n in (0, 1)
    ]
    assert [process.wait() for process in both] == [0, 0]
    same, other = (read_table(project.folder / f"results/s{n}/samples.parquet") for n in (0, 1))
    assert same.equals(read_table(smoke / "samples.parquet"))
    assert not other["split"].equals(same["split"])


@pytest.mark.long
def test_a_study_that_is_running_cannot_be_started_again(project):
    with claim(project.folder / "results/smoke"):
        assert "Another run is writing" in run([*RUN, SMOKE], project.folder, succeeds=False)
    assert not jobs_done(project.folder / "results/smoke")


@pytest.mark.slow
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_run_that_is_told_to_end_does_not_wait_for_its_job(send, project, tmp_path):
    (project.folder / "nets.py").write_text(ENDLESS)
    model = {"name": "m", "arch": "nets.py:build"}
    project.use(
        name="own", dataset=write_dataset(tmp_path / "data"), models=[model], audits=["review"]
    )
    process = subprocess.Popen([*RUN, project.study], cwd=project.folder, start_new_session=True)
    while not (started := project.folder / "started").exists():
        assert process.poll() is None
        time.sleep(0.1)
    job = psutil.Process(int(started.read_text()))
    send(process.pid, signal.SIGTERM)
    assert process.wait(120) == INTERRUPTED_STATUS
    assert not job.is_running() or job.status() == psutil.STATUS_ZOMBIE
