import numpy as np
import pandas as pd
import pytest
import torch
from helpers import banded_images, binary, samples_table

from shortcut_audit.audits.stress.scores import Outputs, Resampling
from shortcut_audit.audits.stress.trust import Checker, attribute_drifts
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.variables import Variable
from shortcut_audit.generators.artefacts import reference_patches, strangest_places
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.readers import train_label_judge
from shortcut_audit.study.models import Recipe
from shortcut_audit.study.shifts import Shift

SAMPLES = samples_table([0, 1] * 100)
CHECKER = Checker(Resampling.of(SAMPLES, 0), SAMPLES)
READ = np.linspace(0.1, 0.3, 200) + [0, 0.4] * 100
CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("made", "knows_target", "values", "verdicts"),
    [
        (READ + 0.04, True, [1, 0.1], ["pass", "pass"]),
        (READ + 0.2, True, [1, 0.5], ["pass", "fail"]),
        (READ + 0.2, False, [1, None], ["pass", "inconclusive"]),
        (np.full(200, 0.4), True, [0, 0], ["fail", "pass"]),
    ],
)
def test_a_label_can_be_lost_or_drift(made, knows_target, values, verdicts):
    rows = list(
        CHECKER.label(Outputs(SAMPLES, binary(READ)), Outputs(SAMPLES, binary(made)), knows_target)
    )
    assert [row.get("value") for row in rows] == pytest.approx(values, abs=0.01)
    assert [row["verdict"] for row in rows] == verdicts
    assert ["doubt" in row for row in rows] == [verdict == "fail" for verdict in verdicts]


def test_a_judge_that_cannot_read_the_label_vouches_for_nothing():
    blind = Outputs(SAMPLES, binary(np.full(200, 0.5)))
    (row,) = CHECKER.label(blind, blind, True)
    assert row["verdict"] == "inconclusive"
    assert row["doubt"]


def test_other_attributes_must_stay_where_a_judge_can_read_them():
    lines = [
        ("sex", "unchanged", 0.6, 0.9),
        ("side", "unchanged", 0.9, 0.9),
        ("ward", "unchanged", 0.6, 0.55),
        ("age", "mae", 12, 5),
    ]
    made = pd.DataFrame(lines, columns=["attribute", "metric", "value", "judge"])
    made = made.assign(intervention="site", low=0, high=1, n=50, reason=None)
    judges = made.assign(value=made["judge"], metric=["judge_accuracy"] * 3 + ["judge_mae"])
    variables = {name: Variable(name, ["a", "b"]) for name in made["attribute"]} | {
        "age": Variable("age", [], std=10)
    }
    verdicts = [row["verdict"] for row in attribute_drifts(made, judges, variables)]
    assert verdicts == ["fail", "pass", "inconclusive", "fail"]


def test_an_invented_pattern_is_found_and_one_that_the_original_has_is_not():
    samples, plain, images = banded_images()
    site_b = samples.query("site == 'B'")
    reference = reference_patches(images, site_b.query("split == 'train'").index.to_numpy(), 0, CPU)
    real = strangest_places(images, site_b.query("split != 'train'").index.to_numpy(), reference)
    rows = samples.query("site == 'A' and split == 'test'").index.to_numpy()
    true = plain[rows] + images[2] - plain[2]
    spoilt, chequer = true.copy(), 255 * (np.indices((8, 8)).sum(axis=0) % 2)
    spoilt[..., :8, 8:] = chequer
    checker = Checker(Resampling.of(samples, 0), samples.loc[rows])
    good, bad = (strangest_places(images, rows, reference, made) for made in (true, spoilt))
    assert [checker.artefacts(own["score"], real["score"])["verdict"] for own in (good, bad)] == [
        "pass",
        "fail",
    ]
    assert set(bad[["x", "y"]].itertuples(False)) == {(12, 4)}
    images[rows, :, :8, 8:] = chequer
    assert strangest_places(images, rows, reference, spoilt)["score"].max() <= good["score"].max()


def test_the_label_judge_does_not_take_the_domain_for_the_label():
    samples, _, images = banded_images()
    # The images say nothing of the label but their site, which gives away nine in ten.
    labels = (samples["site"] == "B") ^ (np.random.default_rng(0).random(400) < 0.1)
    samples = samples.assign(label=labels.astype("Int64"), class_name=labels.astype(str))
    recipe = Recipe(width=2, training={"epochs": 8, "keep": "last"})
    judge, _ = train_label_judge(
        samples, images, Shift(attribute="site", source="A", target="B"), recipe, 0, CPU
    )
    said = (
        pd.Series(predict(judge, Condition(images, np.arange(400)))[:, 1])
        .groupby(samples["site"])
        .mean()
    )
    assert abs(said["B"] - said["A"]) < 0.15
