"""The command, and the layouts of OODSelect's authors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import planted_zoo, samples_table

from shortcut_audit.api import AuditError, read_table
from shortcut_audit.audits.oodselect.selection_files import read_selection, write_selections
from shortcut_audit.audits.oodselect.standalone import import_zoo
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.cli import main

DOMAINS = np.repeat(["env0_in", "env0_out", "env1_in", "env1_out", "env2_out"], [2, 4, 3, 2, 4])
LABELS = np.arange(15) % 11


def predictions(wrong=()):
    answers = (LABELS + np.isin(np.arange(15), wrong)) % 11
    scores = pd.DataFrame(0.05 + 0.45 * np.eye(11)[answers]).add_prefix("p_")
    return scores[sorted(scores)].assign(domain=DOMAINS, label=LABELS)


def two_runs(folder, first, second, **options):
    names = "a/global_step_5_predictions.csv", "b/predictions_epoch_1.csv"
    for name, table in zip(names, (first, second), strict=True):
        (folder / name).parent.mkdir()
        table.to_csv(folder / name, index=False, **options)
    return import_zoo(folder, 1, None)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_source_accuracy_pools_held_out_rows_and_the_pool_has_both_parts(tmp_path, options):
    found = two_runs(tmp_path, predictions(), predictions(wrong=[0, 1, 2, 6, 14]), **options)
    assert (found.sources, found.target) == ([0, 2], 1)
    assert found.zoo.models["id_accuracy"].tolist() == [1, 0.75]
    assert found.zoo.correct.tolist() == [[True] * 5, [False] + [True] * 4]
    assert found.zoo.source_correct.mean(axis=1).tolist() == [1, 0.75]


def test_rows_with_ids_are_joined_by_them(tmp_path):
    table = predictions(wrong=[7]).assign(sample_id=[f"{n:03d}" for n in range(15)])
    zoo = two_runs(tmp_path, table, table[::-1]).zoo
    assert zoo.correct.tolist() == [[True, False, True, True, True]] * 2
    assert zoo.samples["sample_id"][0] == "006"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[::-1], "not list the same samples in the same order"),
        (lambda table: table[:-1], "has 14 rows"),
        (lambda table: table.assign(p_3=np.nan), "row 2 .*not a number"),
        (lambda table: table.assign(p_3=np.inf), "row 2 .*not a number"),
        (lambda table: table[:0], "no rows"),
        (lambda table: table.assign(label=LABELS + 1), "whole number below 11"),
        (lambda table: table.assign(domain="test"), "a domain is env"),
        (lambda table: table.drop(columns="p_4"), "no column 'p_4'"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(tmp_path, change, message):
    with pytest.raises(AuditError, match=message):
        two_runs(tmp_path, predictions(), change(predictions()))


@pytest.mark.long
def test_the_command_writes_selections_that_it_can_score_again(tmp_path, capsys):
    zoo, unshifted = planted_zoo(), planted_zoo(inverse=0)
    replace(zoo, source_correct=unshifted.correct, source_samples=zoo.samples).save(
        tmp_path / "my zoo"
    )
    command = ["select", str(tmp_path / "my zoo"), "--permutations", "0", "--sizes", "50", "--out"]
    assert main([*command, str(tmp_path)]) == 0
    assert "On 50 selected samples, better models do worse" in capsys.readouterr().out
    file = tmp_path / "selected_files_my-zoo_0_1_50.csv"
    assert file.read_text().startswith(
        "rank,file_path,label,selection_score,dataset,train_idxs,test_idx,num_ood_samples\n1,s00"
    )
    assert main([*command, str(tmp_path / "again"), "--subset", str(file)]) == 0
    rows = read_table(tmp_path / "again/summary.parquet").query("models == 'test'")
    r = rows.query("metric == 'pearson'").set_index("method")["value"]
    assert r[f"file:{file.stem}"] == r["oodselect"]


def test_the_command_gives_a_small_zoo_a_message_and_no_selection(tmp_path, capsys):
    planted_zoo(runs=10).save(tmp_path)
    assert main(["select", str(tmp_path), "--out", str(tmp_path)]) == 1
    assert "too few models" in capsys.readouterr().err
    assert not [*tmp_path.glob("*.csv"), *tmp_path.glob("summary.*")]


def test_a_faulty_zoo_is_refused(tmp_path):
    zoo = planted_zoo()
    faults = {
        "not a percentage": replace(zoo, models=zoo.models.assign(id_accuracy=75)),
        "only true and false": replace(zoo, correct=zoo.correct / 2),
        "has the shape": replace(zoo, correct=zoo.correct.T),
        "column 'run_id'": replace(zoo, models=zoo.models.drop(columns="run_id")),
    }
    for message, faulty in faults.items():
        faulty.save(tmp_path)
        with pytest.raises(AuditError, match=message):
            Zoo.load(tmp_path)


def test_a_file_name_is_no_formula_in_a_selection(tmp_path):
    samples = samples_table([0, 1, 0], size="large").assign(path=["=cmd().png", "b.png", "c.png"])
    subsets = samples[["sample_id"]][:2].assign(size=2, rank=[1, 2], score=0.5)
    write_selections(subsets, samples, "x", tmp_path)
    file = tmp_path / "selected_files_x_0_1_2.csv"
    assert pd.read_csv(file)["file_path"].tolist() == ["./=cmd().png", "b.png"]
    assert read_selection(file, samples).tolist() == [True, True, False]


def test_a_selection_from_another_machine_is_matched_by_its_folders(tmp_path):
    paths = [f"{domain}/{name}/1.jpg" for domain in ("art", "photo") for name in ("cat", "dog")]
    samples, file = samples_table([0, 1, 0, 1]).assign(path=paths), tmp_path / "s.csv"
    file.write_text("file_path,label\n/x/PACS/photo/cat/1.jpg,1\nD:\\PACS\\photo\\dog\\1.jpg,0\n")
    assert read_selection(file, samples).tolist() == [False, False, True, True]
    for rows, message in {
        "/x/photo/cat/1.jpg,0\n/x/photo/dog/1.jpg,0": "labels .* do not go with",
        "/x/sketch/cat/1.jpg,0": "Only 0 of the 1",
        "sample_3,": "counts its own zoo's rows",
    }.items():
        file.write_text(f"file_path,label\n{rows}\n")
        with pytest.raises(AuditError, match=message):
            read_selection(file, samples)


def test_a_selection_for_another_environment_is_not_taken_for_the_pools(tmp_path):
    file, samples = tmp_path / "s.csv", samples_table([0, 1])
    file.write_text("file_path\n/x/art/dog/1.jpg\n")
    pool = samples.assign(path=["cartoon/dog/1.jpg", "cartoon/dog/2.jpg"])
    with pytest.raises(AuditError, match="another dataset or domain"):
        read_selection(file, pool, target=1)
    assert read_selection(file, samples.assign(path=["2", "1"]), 1).tolist() == [False, True]
    file.write_text("file_path,test_idx\nsample_0,2\n")
    pool = samples.assign(path=["sample_0", "sample_1"])
    assert read_selection(file, pool, target=2).tolist() == [True, False]
    with pytest.raises(AuditError, match="rows of environment 2, and the target is 0"):
        read_selection(file, pool, target=0)
