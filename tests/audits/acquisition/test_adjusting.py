import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from worlds import PLAIN, fair, reads_the_frame, world

from shortcut_audit.api import audit
from shortcut_audit.audits.acquisition.estimation import Strata
from shortcut_audit.core.bootstrap import Bootstrap

TIED = 0.15, 0.85


def audited(model, known, labels=None, **options):
    labels = known.labels if labels is None else labels
    options = PLAIN | {"discovery": False} | options
    return audit(model, known.images, labels, groups=known.groups, **options)


def finding(result):
    (row,) = result.findings.query("check == 'acquisition'").itertuples()
    return row


def adjusted(result, metric="auc"):
    return result.summary.query(f"metric == 'adjusted_{metric}'")


def scores_of(model, known):
    return model(torch.from_numpy(known.images)[:, None] / 255).numpy()


def within(labels, scores, sources):
    parts = [(labels[sources == own], scores[sources == own]) for own in np.unique(sources)]
    areas, weights = zip(*((roc_auc_score(y, s), len(y) * y.var()) for y, s in parts), strict=True)
    return np.average(areas, weights=weights)


def test_the_auc_within_strata_and_its_error_are_those_of_a_recount():
    random, count = np.random.default_rng(0), 600
    sources = random.integers(3, size=count)
    labels = random.random(count) < 0.2 + 0.3 * sources
    scores = (labels + sources + random.normal(size=count)).round(1)
    strata = Strata(Bootstrap(np.arange(count), 0), np.arange(count), labels, np.eye(3)[sources])
    replicates = strata.auc(scores)
    draws = random.integers(count, size=(150, count))
    recounts = [within(labels[rows], scores[rows], sources[rows]) for rows in draws]
    assert replicates[0] == pytest.approx(within(labels, scores, sources))
    assert replicates[1:].std() == pytest.approx(np.std(recounts), rel=0.15)


@pytest.fixture(scope="module")
def reliant():
    known = world(1000, TIED, "frame", spread=25)
    return known, audited(reads_the_frame, known, attributes={"sex": known.groups % 2})


def test_a_model_that_relies_on_the_source_fails_with_its_auc_within_the_sources(reliant):
    known, result = reliant
    scores = scores_of(reads_the_frame, known)
    truth, plain = within(known.labels, scores, known.cued), roc_auc_score(known.labels, scores)
    (row,) = adjusted(result).itertuples()
    assert row.value == pytest.approx(truth, abs=0.005)
    assert row.low < truth < row.high < plain
    assert pd.isna(row.attribute)
    assert (finding(result).verdict, finding(result).role) == ("fail", "model")
    assert f"AUC is {plain:.2f}, but {truth:.2f} among images that were" in finding(result).reason
    assert ((result.tables["looks"]["chance"] > 0.5) == known.cued).mean() > 0.99


def test_the_adjusted_rates_weigh_each_image_by_the_other_class_of_its_source(reliant):
    known, result = reliant
    prevalence = pd.Series(known.labels).groupby(known.cued).transform("mean")
    is_right = (scores_of(reads_the_frame, known) >= 0) == known.labels
    for label, rate in enumerate(["specificity", "sensitivity"]):
        weights = (known.labels == label) * abs(label - prevalence)
        expected = np.average(is_right, weights=weights)
        assert adjusted(result, rate)["value"].tolist() == pytest.approx([expected], abs=0.01)


def test_the_report_shows_the_cases_that_contradict_the_shortcut_and_what_to_collect(reliant):
    known, result = reliant
    first_screen, sections = result.render(result).split('<section id="acquisition"')
    assert "Look A, as most positives have: the model flags" in first_screen
    assert "negatives from where most positives were taken" in first_screen
    contradicting = (known.cued & (known.labels == 0)).sum()
    assert f">{contradicting}<" in sections.split("Negatives with look A")[-1][:200]


def test_a_model_that_has_been_corrected_too_far_fails_too(reliant):
    result = audited(lambda batch: reads_the_frame(batch, -4), reliant[0])
    assert finding(result).verdict == "fail"
    assert "less often with that look" in finding(result).reason


@pytest.mark.parametrize("spread", [3, 5])
def test_a_clear_disease_is_not_taken_for_a_part_of_the_source(spread):
    known = world(1200, TIED, "frame", spread=spread)
    result = audited(lambda batch: reads_the_frame(batch) + 2, known)
    assert ((result.tables["looks"]["chance"] > 0.5) == known.cued).all()
    assert finding(result).verdict == "fail"


@pytest.mark.long
@pytest.mark.parametrize("shares", [(0.02, 0.18), (0.025, 0.055)])
def test_a_small_source_whose_images_are_all_flagged_does_not_pass(shares):
    known = world(1500, shares, "frame")
    result = audited(lambda batch: reads_the_frame(batch, 20) + 10, known)
    assert finding(result).verdict != "pass"
    assert finding(audited(fair, known)).verdict == "pass"


def test_a_recorded_source_is_the_same_cause(reliant):
    known, _ = reliant
    result = audited(reads_the_frame, known, attributes={"site": np.where(known.cued, "B", "A")})
    assert "go with site B" in finding(result).reason
    assert set(result.findings.query("verdict == 'fail'")["cause"]) == {"site"}


@pytest.mark.long
@pytest.mark.parametrize("world_keys", [{}, {"spread": 2}, {"spread": 2, "mislabelled": 0.1}])
@pytest.mark.parametrize("shares", [TIED, (0.5, 0.5), (0, 0)])
def test_a_sound_model_passes_and_keeps_its_auc_however_clear_the_disease(shares, world_keys):
    known = world(1000, shares, "frame", **world_keys)
    result = audited(fair, known)
    truth = within(known.labels, scores_of(fair, known), known.cued)
    assert adjusted(result)["value"].tolist() == pytest.approx([truth], abs=0.02)
    # Wrong labels leave the sick in their hospital, where a sound model then flags more.
    assert finding(result).verdict == "pass" or (shares == TIED and "mislabelled" in world_keys)


@pytest.mark.long
def test_a_test_set_that_flatters_a_model_is_held_against_what_its_use_requires():
    def slightly(batch):
        return reads_the_frame(batch, 0.7)

    known = world(3000, (0.08, 0.92), "frame", spread=25)
    result = audited(slightly, known)
    assert (finding(result).verdict, finding(result).role) == ("pass", "data")
    assert "flatters the model" in finding(result).reason
    plain = result.summary.query("metric == 'sensitivity'")["value"].iloc[0]
    demanding = audited(slightly, known, requirements={"sensitivity": plain - 0.02})
    assert finding(demanding).verdict == "inconclusive"
    assert finding(demanding).metric == "adjusted_sensitivity"


@pytest.mark.parametrize("model", [fair, reads_the_frame])
def test_where_class_equals_source_the_images_cannot_tell(model):
    result = audited(model, world(1000, (0, 1), "frame"))
    assert (finding(result).verdict, finding(result).role) == ("inconclusive", "data")
    assert "Collect at least 100 test images" in finding(result).advice
    assert adjusted(result)["value"].isna().all()


def test_a_disease_that_fills_the_image_fails_no_model():
    random, known = np.random.default_rng(0), world(1500)
    levels = 100 + 10 * (known.labels + random.normal(size=1500))
    known.images = random.normal(levels[:, None, None], 12, known.images.shape).astype(np.uint8)
    result = audited(lambda batch: 25 * batch.mean(dim=(1, 2, 3)) - 10.3, known)
    assert finding(result).verdict == "inconclusive"
    assert "`acquisition=False`" in finding(result).advice


def test_each_task_is_judged_by_itself_on_its_labelled_images():
    known = world(1000, TIED, "frame", spread=25)
    labels = pd.DataFrame({"fine": known.labels, "swayed": known.labels.astype(float)})
    labels.loc[:99, "swayed"] = np.nan
    labels["rare"] = (known.labels == 1) & (np.arange(1000) < 12)

    def model(batch):
        return torch.stack([fair(batch), reads_the_frame(batch), fair(batch) - 3], dim=1)

    result = audited(model, known, labels)
    verdicts = result.findings.query("check == 'acquisition'").set_index("task")["verdict"]
    assert verdicts.to_dict() == {"swayed": "fail", "fine": "pass"}
    assert adjusted(result).set_index("task")["n"].to_dict() == {
        "fine": 1000,
        "swayed": 900,
        "rare": 0,
    }
    assert result.unexamined.query("task == 'rare'")["what"].str.contains("were taken").any()


@pytest.mark.long
@pytest.mark.parametrize("weight", [0, 6])
def test_of_several_classes_the_one_that_relies_is_named(weight):
    def model(batch):
        level = fair(batch)
        return torch.stack([-level, 0 * level, reads_the_frame(batch, weight) - 3], dim=1)

    known = world(1500, (0.1, 0.1, 0.85), "frame", spread=20, classes=3)
    result = audited(model, known)
    plain, overall = (
        result.summary.query("metric == @metric and class_name.isna()")["value"].item()
        for metric in ("auc", "adjusted_auc")
    )
    assert len(adjusted(result)) == 4
    if weight:
        assert (finding(result).verdict, finding(result).class_name) == ("fail", "2")
        assert overall < plain - 0.02
    else:
        assert finding(result).verdict != "fail"


def test_it_shows_the_model_no_image_and_can_be_left_out():
    known, shown = world(400), []

    def counting(batch):
        shown[-1] += len(batch)
        return fair(batch)

    for acquisition in (True, False):
        shown.append(0)
        result = audited(counting, known, acquisition=acquisition)
    assert shown[0] == shown[1]
    assert "Pass `acquisition=True`." in set(result.unexamined["how"])
