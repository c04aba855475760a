import os
import shutil

from helpers import picture, write_dataset

CLASSIFIERS = {"train_marked", "train_on_source", "train_reader", "train_label_judge", "train_zoo"}
REPORTING = {"record", "write_report", "report"}
SMOKE = "config/studies/smoke.yaml"


def test_a_second_run_does_nothing_even_after_a_checkout_changed_file_times(finished):
    for folder in ("src", "workflow", "config", "envs"):
        for path in (finished.folder / folder).rglob("*"):
            path.touch()
    assert "Nothing to be done" in finished.snakemake()


def test_editing_report_code_retrains_nothing(finished):
    finished.edit("src/shortcut_audit/report/sections/data.py", "The study has", "It has")
    finished.edit("src/shortcut_audit/report/templates/page.html", "<h1>", "<h1>Edited ")
    assert finished.rules() == REPORTING
    report = (finished.folder / "results/smoke/report.html").read_text()
    assert "It has" in report
    assert "<h1>Edited" in report


def test_editing_training_code_retrains_the_classifiers_alone(finished):
    finished.edit("src/shortcut_audit/models/training.py", "1e-12", "1e-11")
    stale = finished.rules("-n")
    assert stale >= CLASSIFIERS
    assert not stale & {"decode", "train_generator", "fit_graph"}


def test_a_setting_reruns_its_own_stage(finished):
    finished.edit(SMOKE, "trials: 2", "trials: 3")
    searching = {"select_subsets", "score_subsets", "describe_subset", "concatenate"}
    searching |= {"judge_findings"}
    assert finished.rules("-n") == searching | REPORTING


def test_another_temperature_draws_again_without_training_again(finished):
    finished.edit(SMOKE, "steps: 150", "steps: 150, temperature: 0.5")
    stale = finished.rules("-n")
    assert stale >= {"generate", "compose"}
    assert not stale & {"train_generator", "train_reader", "train_minimality"}


def test_adding_a_model_retrains_no_other(finished):
    finished.edit(SMOKE, "models:\n", "models:\n  - name: added\n")
    plan = finished.snakemake("-n")
    assert "model=added" in plan
    assert "model=small" not in plan


def test_changed_data_is_noticed_and_touched_data_is_not(project, tmp_path):
    root = tmp_path / "data"
    project.use(name="own", dataset=write_dataset(root))
    resized = "results/own/data/images-16.npy"
    assert "decode" in project.rules("samples", resized)
    for path in root.rglob("*.*"):
        path.touch()
    assert not project.rules("samples")
    picture(99).save(root / "images/007.png")
    assert "decode" in project.rules("samples")
    assert "decode_again" in project.rules(resized)
    assert not project.rules("samples")
    before = (table := root / "labels.csv").stat()
    table.write_text(table.read_text().replace(",A", ",C"))
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "harmonise" in project.rules("samples", "-n")


def test_without_snakemakes_records_a_changed_study_is_refused(finished):
    shutil.rmtree(finished.folder / ".snakemake")
    (finished.folder / "results/smoke/run.json").unlink()
    assert finished.rules("samples") == {"record", "samples"}
    finished.edit(SMOKE, "trials: 2", "trials: 3")
    assert "was run with other settings" in finished.snakemake(succeeds=False)
    (finished.folder / "results/smoke/jobs/origin.txt").unlink()
    assert finished.rules("-n") <= REPORTING
