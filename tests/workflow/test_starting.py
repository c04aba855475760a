import pytest
from helpers import HOME, write_dataset
from studies import RUN, run

from shortcut_audit.api import AuditError, read_table
from shortcut_audit.cli import main
from shortcut_audit.pipeline.planning.words import take_study

PHANTOM = {"format": "phantom", "phantom": {"patients": 100}}
NO_SUCH_SCANNER = {"attribute": "scanner", "source": "A", "target": "C"}


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"dataset": PHANTOM, "epochs": 3}, "unknown key 'epochs'"),
        ({"dataset": {"format": "nih", "root": "nowhere"}}, "nowhere does not exist"),
        ({"dataset": PHANTOM, "shifts": [NO_SUCH_SCANNER]}, "Its values are 'A', 'B'"),
    ],
)
@pytest.mark.long
def test_a_mistake_stops_the_run_before_any_job(project, study, message):
    project.use(name="wrong", **study)
    output = project.snakemake(succeeds=False)
    assert message in output
    assert "Traceback" not in output
    assert not (project.folder / "results").exists()


def test_a_target_that_needs_a_shift_says_so(project):
    project.use(name="plain", dataset=PHANTOM)
    assert "needs a shift" in project.snakemake("stress", succeeds=False)


def test_the_built_in_study_is_planned_when_none_is_given_and_downloads_nothing(project):
    project.study = None
    plan = project.snakemake("-n")
    assert "results/phantom/report.html" in plan
    assert "fetch_weights" not in plan


@pytest.mark.long
def test_the_command_runs_a_study_from_any_folder(tmp_path):
    run([*RUN, HOME / "config/studies/smoke.yaml", "samples", "--cores", "1"], tmp_path)
    assert (tmp_path / "results/smoke/samples.parquet").exists()


def test_check_lists_several_problems_at_once(project, tmp_path, capfd):
    dataset, shift = write_dataset(tmp_path / "data"), NO_SUCH_SCANNER
    project.use(name="a", dataset=dataset, shifts=[shift], shortcut={"marked_class": "efusion"})
    assert main(["check", str(project.folder / project.study)]) == 1
    said = capfd.readouterr().err
    assert "Did you mean 'effusion'" in said
    assert "no attribute 'scanner'" in said


@pytest.mark.parametrize(
    ("typed", "study", "passed"),
    [
        ("smoke stress -n", "smoke", "stress -n"),
        ("-n --cores 2 smoke", "smoke", "-n --cores 2"),
        ("--directory smoke", None, "--directory smoke"),
        ("-n results/phantom/report.html", None, "-n results/phantom/report.html"),
        ("results/phantom/samples.parquet", None, "results/phantom/samples.parquet"),
        ("--config a=b.yaml seed=1 smoke -k", "smoke", "--config a=b.yaml seed=1 -k"),
        ("stress -k smoke", "smoke", "stress -k"),
        ("--cores", None, "--cores"),
    ],
)
def test_the_study_is_told_from_targets_and_from_an_options_value(typed, study, passed):
    found, rest = take_study(typed.split())
    assert (found and found.stem, rest) == (study, passed.split())


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("smok", "mean 'smoke'"),
        ("smoke reveiw", "mean 'review'"),
        ("smoke -k nih", "one at a time"),
    ],
)
def test_a_word_that_is_no_study_and_no_target_is_named(typed, message):
    with pytest.raises(AuditError, match=message):
        take_study(typed.split())


def test_check_reads_nested_settings_as_run_does(capfd):
    assert main(["check", "smoke", "--config", "limits={reliance: much}"]) == 1
    assert "limits.reliance" in capfd.readouterr().err


@pytest.mark.long
def test_a_filter_of_ten_thousand_identifiers_runs(project, tmp_path):
    withdrawn = [{"column": "Patient", "drop": ["000", *(f"MRN-{n:012d}" for n in range(10_000))]}]
    project.use(name="own", dataset=write_dataset(tmp_path / "data") | {"filters": withdrawn})
    assert len(project.snakemake("samples")) < 20_000
    assert len(read_table(project.folder / "results/own/samples.parquet")) == 58
    assert not project.rules("samples")


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: a\ndataset: {format: phantom}".encode("utf-16"), "Save it as UTF-8"),
        (b"name: a\ndataset: {filters: {column: d, drop: 0000-00-00}}", "line 2: Snakemake would"),
    ],
)
def test_check_and_run_agree_on_what_snakemake_cannot_read(
    tmp_path, capsys, command, content, message
):
    (file := tmp_path / "study.yaml").write_bytes(content)
    assert main([command, str(file)]) == 1
    assert message in capsys.readouterr().err
