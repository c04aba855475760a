"""What only a study can get wrong reaches its verdict."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, scored
from helpers import samples_table, write_dataset

from shortcut_audit.api import AuditError, read_table
from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.counterfactuals import omitted_levels
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.data.description import losses_by_level
from shortcut_audit.data.metadata.harmonise import read_dataset
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.models.external.tables import table_classifier

TABLE = scored(*cohort(8000), 0.9, 0.9).assign(
    file=[f"{number}.png" for number in range(8000)], split=np.repeat(["train", "test"], 4000)
)
COLUMNS = {"path": "file", "label": "y", "group": "patient", "split": "split"}


def findings_of(project, table, models, **keys):
    table.assign(bad=table["p"].sample(frac=1, random_state=0).array).to_csv(
        project.folder / "t.csv"
    )
    shared = {"predictions": "t.csv", "head": "p", "output": "probabilities"}
    listed = [{"name": name} | shared | own for name, own in models.items()]
    dataset = {"columns": COLUMNS, "attributes": {"site": "site"}}
    project.use(name="own", dataset=dataset, models=listed, **keys)
    project.snakemake("results/own/findings.parquet")
    findings = read_table(project.folder / "results/own/findings.parquet")
    return dict(list(findings.query("verdict != 'pass'").groupby("model")))


@pytest.mark.long
def test_a_supplied_split_that_leaks_fails_an_external_model(project):
    table = TABLE.assign(patient=TABLE.index % 4000)
    found = findings_of(project, table, {"leaked": {}, "elsewhere": {"held_out": True}})
    assert found.keys() == {"leaked"}
    assert found["leaked"][["check", "verdict", "value"]].values.tolist() == [
        ["leakage", "fail", 1]
    ]


@pytest.mark.long
def test_no_model_passes_on_a_guess_and_a_fail_says_that_it_may_be_ours(project):
    table = TABLE.assign(patient=TABLE.index)
    middling, extreme = (table.loc[(table["p"] - score).abs().idxmin()] for score in (0.6, 0))
    guessed = {"guessed": ["input"]}
    models = {
        "guessed": guessed,
        "confirmed": guessed | {"known": {middling["file"]: float(middling["p"])}},
        "hardly": guessed | {"known": {extreme["file"]: float(extreme["p"])}},
        "failing": guessed | {"head": "bad"},
    }
    found = findings_of(project, table, models)
    assert found.keys() == {"guessed", "hardly", "failing"}
    assert found["guessed"]["check"].tolist() == found["hardly"]["check"].tolist() == ["guessed"]
    assert "The fault may be ours" in found["failing"].query("check == 'auc'")["reason"].item()


@pytest.mark.long
def test_a_check_that_was_asked_for_and_skipped_blocks_a_pass(project):
    table = TABLE.assign(patient=TABLE.index)
    found = findings_of(project, table, {"m": {}}, audits=["review", "discovery"])
    assert found["m"][["check", "subject"]].values.tolist() == [["coverage", "discovery"]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"filters": [{"column": "Hospital", "drop": "C"}]}, "The filter on Hospital names 'C'"),
        ({"filters": [{"column": "Hospital", "keep": ["A", "Bb"]}]}, "Did you mean 'B'?"),
        (
            {"filters": [{"column": "Patient", "drop": "Erika"}]},
            "names only values that no row has",
        ),
        ({"filters": [{"column": "Patient", "drop": ["001", "Erika"]}]}, None),
        ({"attributes": {"site": {"column": "Hospital", "map": {"x": "X"}}}}, "The map of site"),
        ({"classes": {"well": "*", "sick": ["effusion", "efusion"]}}, "`classes` names 'efusion'"),
        ({}, None),
    ],
)
def test_a_setting_that_matches_no_row_is_a_finding(keys, words, tmp_path):
    intake = read_dataset(Source(**write_dataset(tmp_path, 12) | keys))
    assert not intake.problems
    assert [words in doubt.reason for doubt in intake.doubts] == ([True] if words else [])


def test_a_class_that_loses_far_more_images_is_named_and_random_losses_are_not():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"class_name": ["a"] * 1900 + ["b"] * 100, "age": random.integers(90, size=2000)}
    )

    def levels(chance):
        reasons = pd.Series("lost", rows.index).where(random.random(2000) < chance)
        return losses_by_level(rows.assign(reason=None), reasons.to_frame("reason"))[
            "level"
        ].tolist()

    assert levels(np.where(rows["class_name"] == "b", 0.3, 0.01)) == ["b"]
    assert sum(bool(levels(0.03)) for _ in range(30)) <= 1


def test_predictions_from_other_folders_are_not_matched_by_name(tmp_path):
    samples = samples_table([0, 1] * 5).assign(path=[f"test/{n}.png" for n in range(10)])
    table = pd.DataFrame(
        {"path": [f"train/{n}.png" for n in range(10)], "p": np.linspace(0, 1, 10)}
    )
    table.to_csv(file := tmp_path / "scores.csv", index=False)
    model = ExternalModel(name="m", predictions=file, output="probabilities")
    with pytest.raises(AuditError, match="other images may have the same names"):
        table_classifier(model, Cohort(samples), Source(root=tmp_path, columns={"path": "File"}))


def test_a_site_that_is_too_small_to_redraw_is_named():
    labels = np.r_[np.arange(200) % 2, np.arange(100) < 8].astype(int)
    samples = samples_table(labels, site=np.repeat(list("ABC"), 100))
    assert "site 'C'" in omitted_levels(samples, CounterfactualSpec(attribute="site"))
    assert omitted_levels(samples[:200], CounterfactualSpec(attribute="site")) is None
