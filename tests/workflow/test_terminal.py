"""What the command prints, and the status that it ends with."""

import os
import pty
import subprocess
from contextlib import suppress

import pandas as pd
import pytest
import torch
import torchvision
from cohorts import cohort, scored
from helpers import write_dataset
from studies import RUN

from shortcut_audit.api import load_study, read_table
from shortcut_audit.cli import main
from shortcut_audit.cli.running.transcript import Transcript


def command(*words, folder):
    done = subprocess.run([*RUN, *words], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.long
def test_a_table_becomes_a_study_whose_run_is_brief_and_gates(tmp_path, monkeypatch):
    table = scored(*cohort(200), 0.85, 0.85).rename(columns={"y": "Diagnosis", "p": "Risk"})
    table.assign(top1=table["Risk"] > 0.4, ok=(table["Risk"] > 0.4) == table["Diagnosis"]).to_csv(
        tmp_path / "scores.csv", sep=";", decimal=","
    )
    monkeypatch.chdir(tmp_path)
    assert main(["init", "scores.csv"]) == 0
    assert set(load_study("study.yaml").dataset.attributes) == {"site", "sex", "age"}

    status, said = command("--fail-on", "inconclusive", "-c", "1", "study.yaml", folder=tmp_path)
    assert status == 3
    assert len(said.splitlines()) <= 30
    assert "model: inconclusive\n  - " in said
    assert said.count("results/scores/report.html") == 1
    assert "jobid" not in said
    assert "jobid" in (tmp_path / "results/scores/logs/snakemake.log").read_text()
    assert len(read_table(tmp_path / "results/scores/cases.parquet")) == 200

    status, said = command(
        "study.yaml", "-c1", "--fail-on=fail", "review", "--verbose", folder=tmp_path
    )
    assert status == 0
    assert "Nothing to be done" in said
    assert "model: inconclusive" in said


@pytest.mark.long
def test_a_checkpoint_and_a_folder_become_a_verdict_on_a_terminal(tmp_path, monkeypatch):
    write_dataset(tmp_path / "data")
    network = torchvision.models.resnet18(num_classes=2)
    state = {f"module.{key}": tensor for key, tensor in network.state_dict().items()}
    torch.save({"state_dict": state}, tmp_path / "best.ckpt")
    monkeypatch.chdir(tmp_path)
    main(["init", "data", "best.ckpt"])
    (model,) = (study := load_study("study.yaml")).models
    assert (model.arch, model.input.size, study.dataset.split.all_test) == (
        "torchvision/resnet18",
        224,
        True,
    )
    assert "CHECK `input`" in (tmp_path / "study.yaml").read_text()

    ours, theirs = pty.openpty()
    streams, shown = dict.fromkeys(["stdout", "stderr"], theirs), b""
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen([*RUN, "study.yaml", "samples"], env=environment, **streams)
    os.close(theirs)
    with suppress(OSError):  # The terminal closes with the command.
        while chunk := os.read(ours, 65536):
            shown += chunk
    assert process.wait() == 0
    assert b"Reading the data" in shown
    assert b"\x1b[2K" in shown
    assert b"Results: results/data" in shown


@pytest.mark.long
@pytest.mark.parametrize("form", ["script", "onnx", "unknown"])
def test_init_reads_a_programs_input_and_output(form, tmp_path, monkeypatch, capsys):
    write_dataset(tmp_path / "data")
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(1, 2, 3), torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten()]
    network = torch.nn.Sequential(*layers, *[torch.nn.Softmax(1)] * (form == "script")).eval()
    layers[0].weight.data *= 20
    monkeypatch.chdir(tmp_path)
    if form == "unknown":
        torch.save(network.state_dict(), "m.pt")
        assert main(["init", "data", "--model", "m.pt"]) == 1
        assert "--factory nets.py:build" in capsys.readouterr().err
        return
    example, file = (torch.rand(2, 1, 40, 40),), "m.onnx" if form == "onnx" else "m.pt"
    if form == "onnx":
        torch.onnx.export(network, example, file, dynamo=False)
    else:
        torch.jit.trace(network, example).save(file)
    assert main(["init", "data", file]) == 0
    (model,) = load_study("study.yaml").models
    expected = (40, 1, "logits") if form == "onnx" else (224, 1, "probabilities")
    assert (model.input.size, model.input.channels, model.output) == expected


def test_init_takes_no_confidence_for_a_score(tmp_path, capsys):
    table = scored(*cohort(200), 0.85, 0.85).eval("confidence = abs(p - 0.5) + 0.5")
    table.drop(columns="p").rename(columns={"y": "label"}).to_csv(file := tmp_path / "scores.csv")
    assert main(["init", str(file), "--out", str(tmp_path / "study.yaml")]) == 1
    assert "the confidence in the predicted class" in capsys.readouterr().err


def test_init_finds_the_tasks_of_a_table(tmp_path, monkeypatch):
    first, second = (scored(*cohort(200, seed=seed), 0.8, 0.8) for seed in (0, 1))
    columns = {"Mass": first["y"], "Edema": second["y"], "Hospital": first["site"]}
    columns |= {"prob_edema": second["p"], "prob_mass": first["p"]}
    pd.DataFrame(columns).to_csv(tmp_path / "scores.csv", index=False)
    monkeypatch.chdir(tmp_path)
    assert main(["init", "--predictions", "scores.csv"]) == 0
    study = load_study("study.yaml")
    assert (list(study.dataset.tasks), study.models[0].head) == (
        ["Mass", "Edema"],
        ["prob_mass", "prob_edema"],
    )


@pytest.mark.long
def test_init_reads_published_predictions_with_a_list_of_findings(real_data, tmp_path):
    file, out = real_data / "chexnet-predictions/predictions.csv.gz", tmp_path / "study.yaml"
    assert main(["init", str(file), "--out", str(out)]) == 0
    study = load_study(out)
    assert study.models[0].head == [f"prob_{task}" for task in study.dataset.tasks]
    assert (len(study.dataset.tasks), study.dataset.columns.group) == (14, "Patient ID")


@pytest.mark.long
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["smoke", "--config", "seed=many"], "The study is not valid:\n  seed:"),
        (["smoke", "--fail-on", "fail", "--rerun-triggers=mtime"], "With '--rerun-triggers', the"),
        (["smoke", "--strict", "--rerun-trig", "mtime"], "With '--rerun-triggers', the"),
        (["smoke", "--strict", "--profile", "."], "With '--touch', the"),
        (["smoke", "--strict", "--quiet", "all", "--dry-r"], "Snakemake did not say that"),
        (["smoke", "--corse", "2"], "Snakemake refuses the options: unrecognized arguments"),
    ],
)
def test_an_error_is_one_message(words, message, tmp_path):
    (tmp_path / "config.yaml").write_text("touch: true")
    status, said = command(*words, folder=tmp_path)
    assert status == 1
    assert said.startswith(message)
    assert len(said.splitlines()) <= 2


@pytest.mark.parametrize(
    ("logged", "message"),
    [
        ("[decode 0] Error: Two things:\n  - one\n  - two\n", "Two things:\n- one\n- two"),
        (
            "[a] Error: failed\n  Traceback (most recent call last):\n  KeyError: 1\n",
            "error: KeyError: 1",
        ),
        ("[decode 0] decoding: 1 of 2\n", "The job decode ended without a message"),
    ],
)
def test_a_clusters_job_is_explained_from_its_own_log(logged, message, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/decode.log").write_text(logged)
    transcript = Transcript(results=tmp_path)
    for line in ("Error in rule decode:", "    log: results/a/logs/decode.log (check log file(s))"):
        transcript.read(f"{line}\n")
    assert message in transcript.failure()
