from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import banded_images, binary, samples_table

from shortcut_audit.audits.stress.checks import _require_forecastable
from shortcut_audit.audits.stress.scores import Outputs, Resampling
from shortcut_audit.audits.stress.steps.networks import train_label_classifier
from shortcut_audit.audits.stress.validity import (
    check_attributes,
    check_label,
    failure_reasons_by_model,
)
from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.generators.artefacts import anomaly_scores, reference_patches
from shortcut_audit.generators.validity import artefact_checks
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict
from shortcut_audit.study.schema import Study

SAMPLES = samples_table([0, 1] * 100)
READ = np.linspace(0.1, 0.3, 200) + [0, 0.4] * 100
CPU = torch.device("cpu")
FAINT = 0.4 + np.linspace(-0.1, 0.1, 200) + [-0.015, 0.015] * 100


def label_checks(source, made, target=None):
    there = Outputs(SAMPLES[:0], binary([])) if target is None else Outputs(SAMPLES, binary(target))
    outputs = (Outputs(SAMPLES, binary(p)) for p in (source, made))
    return list(check_label(Resampling.of(SAMPLES, 0), *outputs, there, target is not None))


@pytest.mark.parametrize(
    ("made", "target", "values", "verdicts"),
    [
        (READ + 0.04, READ, [1, 0.1], ["pass", "pass"]),
        (READ + 0.2, READ, [1, 0.5], ["pass", "fail"]),
        (READ + 0.2, READ + 0.16, [1, 0.1], ["pass", "pass"]),
        (READ + 0.2, None, [1, None], ["pass", "inconclusive"]),
        (FAINT, READ, [0.29, 0], ["fail", "pass"]),
        (FAINT, FAINT, [1, 0], ["pass", "pass"]),
    ],
)
def test_a_label_can_be_lost_or_drift_unless_the_real_target_does_the_same(
    made, target, values, verdicts
):
    rows = label_checks(READ, made, target)
    assert [row.get("value") for row in rows] == pytest.approx(values, abs=0.01)
    assert [row["verdict"] for row in rows] == verdicts
    assert ["doubt" in row for row in rows] == [verdict == "fail" for verdict in verdicts]


def test_a_judge_that_cannot_read_the_label_vouches_for_nothing():
    (row,) = label_checks(np.full(200, 0.5), READ)
    assert row["verdict"] == "inconclusive"
    assert row["doubt"]


@pytest.mark.parametrize(
    ("true", "measured", "judge", "verdict"),
    [
        (list("MF") * 5, 0.9, 0.9, "pass"),
        (list("MF") * 5, 0.6, 0.9, "fail"),
        (["M"] * 9 + ["F"], 1, 0.9, "inconclusive"),
        ([40.0, 60.0] * 5, 8, 4, "pass"),
        ([40.0, 60.0] * 5, 12, 4, "fail"),
        ([40.0, 60.0] * 5, 10, 10, "inconclusive"),
    ],
)
def test_other_attributes_must_stay_where_a_judge_can_read_them(true, measured, judge, verdict):
    metrics = ["unchanged", "judge_accuracy"] if isinstance(true[0], str) else ["mae", "judge_mae"]
    rows = pd.DataFrame({"metric": metrics, "value": [measured, judge]})
    rows = rows.assign(
        attribute="other", intervention="site", low=measured, high=measured, n=50, reason=None
    )
    (row,) = check_attributes(rows[:1], rows[1:], pd.DataFrame({"other": true}))
    assert row["verdict"] == verdict


def test_a_forecast_is_refused_without_a_threshold_or_with_a_label_that_it_cannot_draw(caplog):
    samples, shift = banded_images()[0], {"attribute": "site", "source": "A", "target": "B"}
    study = Study(name="s", dataset={"format": "phantom"}, shifts=[shift], graph={"label": {}})

    def without_labels(where):
        _require_forecastable(
            study.audit("stress"),
            samples.assign(label=samples["label"].mask(where)),
            study.shifts[0],
        )

    without_labels(samples["split"] == "none")
    assert "only 5 negative validation images" in caplog.text
    with pytest.raises(AuditError, match="no negative validation image"):
        without_labels((samples["split"] == "val") & (samples["label"] == 0))
    with pytest.raises(AuditError, match="Remove that node"):
        without_labels(samples["site"] == "B")


def test_an_invented_pattern_is_found_and_one_that_the_original_has_is_not():
    samples, plain, images = banded_images()
    site_b = samples.query("site == 'B'")
    reference = reference_patches(images, site_b.query("split == 'train'").index.to_numpy(), 0, CPU)
    real = anomaly_scores(images, site_b.query("split != 'train'").index.to_numpy(), reference)
    rows = samples.query("site == 'A' and split == 'test'").index.to_numpy()
    true = plain[rows] + images[2] - plain[2]
    spoilt, chequer = true.copy(), 255 * (np.indices((8, 8)).sum(axis=0) % 2)
    spoilt[..., :8, 8:] = chequer
    mean = partial(Resampling.of(samples, 0).mean, samples=samples.loc[rows])
    good, bad = (anomaly_scores(images, rows, reference, made) for made in (true, spoilt))
    verdicts = [next(artefact_checks(own, real, mean))["verdict"] for own in (good, bad)]
    assert verdicts == ["pass", "fail"]
    assert set(bad[["x", "y"]].itertuples(False)) == {(12, 4)}
    images[rows, :, :8, 8:] = chequer
    assert anomaly_scores(images, rows, reference, spoilt)["score"].max() <= good["score"].max()


def test_the_label_judge_does_not_take_the_domain_for_the_label(tmp_path):
    samples, _, images = banded_images()
    # The images say nothing of the label but their site, which gives away nine in ten.
    labels = (samples["site"] == "B") ^ (np.random.default_rng(0).random(400) < 0.1)
    samples = samples.assign(label=labels.astype("Int64"), class_name=labels.astype(str))
    config = ModelConfig(width=2, training={"epochs": 8, "keep": "last"})
    shift, checkpoint = Shift(attribute="site", source="A", target="B"), tmp_path / "judge"
    train_label_classifier(shift, config, 0, "cpu", samples, images, checkpoint)
    judge = load_classifier(checkpoint)
    said = (
        pd.Series(predict(judge, Condition(images, np.arange(400)))[:, 1])
        .groupby(samples["site"])
        .mean()
    )
    assert abs(said["B"] - said["A"]) < 0.15


def test_a_forecast_is_doubted_for_a_model_that_sees_no_approach_to_the_target():
    checks = pd.DataFrame({"generator": ["good", "bad"], "doubt": [None, "why"]})
    closed = [
        ("near", "good", 0.8),
        ("far", "good", 0.1),
        ("blind", "good", np.nan),
        ("near", "bad", 0.8),
    ]
    realism = pd.DataFrame(closed, columns=["model", "generator", "value"])
    realism = realism.assign(metric="distance_closed", low=0, high=1, n=50, reason=None)
    doubts = failure_reasons_by_model(checks, realism)
    assert set(doubts) == {("far", "good"), ("near", "bad")}
    assert doubts["near", "bad"] == "why"
