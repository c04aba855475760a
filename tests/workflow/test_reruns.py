import os
import shutil

import pytest
from helpers import picture, write_dataset

from shortcut_audit.api import read_table

CLASSIFIERS = {"train_marked", "train_on_source", "train_reader", "train_label_judge", "train_zoo"}
CASES = {"collect_cases", "list_counterfactuals", "join_cases", "map_cases"}
REPORTING = {"record", "write_report", "write_browser", "report"}
PACKAGE = "src/shortcut_audit"
SMOKE = "config/studies/smoke.yaml"


def test_a_second_run_does_nothing_even_after_a_checkout_changed_file_times(finished):
    for folder in ("src", "workflow", "config", "envs"):
        for path in (finished.folder / folder).rglob("*"):
            path.touch()
    assert "Nothing to be done" in finished.snakemake()


@pytest.mark.long
def test_editing_report_code_retrains_nothing(finished):
    finished.edit(f"{PACKAGE}/report/sections/data.py", "The study has", "It has")
    finished.edit(f"{PACKAGE}/report/templates/page.html", "<h1>", "<h1>Edited ")
    assert finished.rules() == REPORTING | {"write_browser"}
    report = (finished.folder / "results/smoke/report.html").read_text()
    assert "It has" in report
    assert "<h1>Edited" in report


def test_editing_a_comment_or_a_docstring_reruns_nothing(finished):
    finished.edit(f"{PACKAGE}/models/training.py", '"""', '# A remark.\n"""Reworded. ')
    finished.edit(f"{PACKAGE}/core/limits.py", "The lowest AUC", "The least AUC")
    finished.edit(f"{PACKAGE}/audits/stress/checks.py", "\ndef ", "\n# A remark.\ndef ")
    assert not finished.rules("-n")


@pytest.mark.long
def test_editing_a_check_reruns_its_findings_and_trains_nothing(finished):
    finished.edit(f"{PACKAGE}/audits/stress/checks.py", '"The shift {}"', '"The move {}"')
    assert finished.rules() == {"judge_findings"} | REPORTING
    titles = read_table(finished.folder / "results/smoke/findings.parquet")["title"]
    assert "The move scanner-A-to-B" in set(titles)

    finished.edit(f"{PACKAGE}/audits/review/criteria.py", '"Image quality"', '"Picture quality"')
    assert (
        finished.rules("-n")
        # The edits stop when their check is settled, so they depend on it.
        == {"predict_edited", "score_review", "join_review", "judge_findings"} | REPORTING | CASES
    )


def test_editing_training_code_retrains_the_classifiers_alone(finished):
    finished.edit(f"{PACKAGE}/models/training.py", "1e-12", "1e-11")
    # The zoo trains with other functions of that file, and validates nothing.
    assert CLASSIFIERS - finished.rules("-n") == {"train_zoo"}

    finished.edit(f"{PACKAGE}/models/training.py", ".seed(seed)", ".seed(seed + 1)")
    stale = finished.rules("-n")
    assert stale >= CLASSIFIERS
    assert not stale & {"decode", "train_generator", "fit_graph"}


def test_a_setting_reruns_its_own_stage(finished):
    finished.edit(SMOKE, "trials: 2", "trials: 3")
    searching = {"select_subsets", "score_subsets", "describe_subset", "join_oodselect"}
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
    # The estimate for a new site reads the stress test's table of all models, and runs no network.
    jobs = [job for job in plan.split("\nrule ") if "model=small" in job]
    assert [job.partition(":")[0] for job in jobs] == ["estimate_new_site"]


@pytest.mark.long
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


@pytest.mark.long
def test_without_snakemakes_records_a_changed_study_is_refused(finished):
    shutil.rmtree(finished.folder / ".snakemake")
    (finished.folder / "results/smoke/run.json").unlink()
    assert finished.rules("samples") == {"record", "samples"}
    finished.edit(SMOKE, "trials: 2", "trials: 3")
    assert "was run with other settings" in finished.snakemake(succeeds=False)
    (finished.folder / "results/smoke/jobs/origin.txt").unlink()
    assert finished.rules("-n") <= REPORTING
