"""Claims match their evidence, and a good model can pass."""

import re

import numpy as np
import pandas as pd
import pytest
from cohorts import audited, cohort, finding, reviewed, scored
from helpers import binary, samples_table
from scipy.special import expit, softmax

from shortcut_audit.api import audit_predictions
from shortcut_audit.audits.oodselect.checks import selection_finding
from shortcut_audit.audits.oodselect.config import SearchSettings
from shortcut_audit.audits.oodselect.selection import select
from shortcut_audit.audits.oodselect.splits import SPLIT_CYCLE
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.audits.review.edits import Counterfactuals, Interventions

RUNS = 200
SEARCH = SearchSettings(sizes=[40], permutations=0, trials=1)


def zoo_of(chance, labels, random):
    """`chance` is models x samples. The first 600 are the source's, and the rest the target's."""
    correct, samples = random.random(chance.shape) < chance, samples_table(labels)
    runs = {"run_id": np.arange(RUNS).astype(str), "split": np.resize(SPLIT_CYCLE, RUNS)}
    models = pd.DataFrame(runs).assign(id_accuracy=correct[:, :600].mean(axis=1))
    source = {"source_correct": correct[:, :600], "source_samples": samples[:600]}
    return Zoo(correct[:, 600:], models, samples[600:].reset_index(drop=True), **source)


def inverse_zoo(at_source, at_target, seed):
    """Better models do worse on these shares of the samples, as on mislabelled ones."""
    random = np.random.default_rng(seed)
    inverse = random.random(1000) < np.repeat([at_source, at_target], [600, 400])
    chance = 0.6 + 0.3 * random.uniform(-1, 1, (RUNS, 1)) * np.where(inverse, -1, 1)
    return zoo_of(chance, [0, 1] * 500, random)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("at_source", "blamed"), [(0.15, False), (0, True)])
def test_a_shift_is_blamed_only_for_what_exceeds_the_search_on_the_source(seed, at_source, blamed):
    selection = select(inverse_zoo(at_source, 0.15, seed), SEARCH, seed)
    published = selection.summary.query("method == 'oodselect' and models == 'test'")
    assert published.query("metric == 'pearson'")["value"].item() < -0.7
    found = selection_finding(selection, "images")
    assert (found.verdict == "fail") == ("better models do worse" in found.reason) == blamed
    assert "held-out source samples" in found.reason


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_real_models_without_a_shift_have_an_inverse_line_that_blames_nothing(real_data, seed):
    """The images of one clinic are dealt at random into a source and a target."""
    zoo = Zoo.load(real_data / "zoo-ham10000")
    here = np.random.default_rng(seed).random(len(zoo.samples)) < 2 / 3
    source, target = (
        Zoo(zoo.correct[:, own], zoo.models, zoo.samples[own].reset_index(drop=True))
        for own in (here, ~here)
    )
    models = zoo.models.assign(id_accuracy=source.correct.mean(axis=1))
    search = SearchSettings(sizes=[75], permutations=0, trials=1, keep_class_shares=bool(seed))
    zoo = Zoo(target.correct, models, target.samples, None, source.correct, source.samples)
    selection = select(zoo, search, seed)
    found = selection_finding(selection, "images")
    assert found.verdict != "fail"
    assert "not clearly more than without a shift" in found.reason or "class effect" in found.reason


def test_without_the_sources_answers_no_shift_is_blamed():
    zoo = inverse_zoo(0, 0.15, 0)
    found = selection_finding(
        select(Zoo(zoo.correct, zoo.models, zoo.samples), SEARCH, 0), "images"
    )
    assert found.verdict == "inconclusive"
    assert "not established" in found.reason


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.4, 0.2, 0.08, 0.08, 0.08, 0.08, 0.08]])
def test_models_that_only_favour_other_classes_are_a_class_effect(seed, shares):
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), 1000, p=shares)
    favoured = np.array(shares)[labels] > 1 / len(shares)
    chance = 0.6 + 0.3 * random.uniform(-1, 1, (RUNS, 1)) * np.where(favoured, 1, -0.7)
    found = selection_finding(select(zoo_of(chance, labels, random), SEARCH, seed), "images")
    assert found.verdict != "fail"
    assert "class effect" in found.reason


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_sicker_patients_are_a_difference_whose_cause_is_not_established(seed):
    table, random = cohort(4000, seed=seed)
    severity = 1.5 * (table["y"] - 0.5) + 0.6 * (table["site"] == "B") + random.normal(size=4000)
    result = audited(table.assign(p=expit(severity)))
    assert finding(result, "difference", "site")["verdict"] == "fail"
    assert "cause is not established" in result.findings["reason"].iloc[0]
    # The board's part lists every limit, also that of reliance.
    claims = result._repr_html_().partition("For the review board")[0] + result.to_json()
    assert not re.search("relies|reliance|retrain", claims, re.I)


def redrawn(true, made, drift=0.0, verified=True):
    """The site's look adds `true` to the logits, and its edit `made`."""
    table, random = cohort(4000)
    logits = 1.5 * (table["y"].to_numpy() - 0.5) + random.normal(size=4000)
    before, after = binary(expit(logits)), binary(expit(logits + made))
    edit = Counterfactuals(
        np.arange(4000), before, after, "site", "A", "B", {"class1": drift}, verified
    )
    table = table.assign(p=expit(logits + true * (table["site"] == "B")))
    found = finding(reviewed(table, interventions=Interventions({}, [edit])), "reliance", "site")
    return found, np.mean(logits + true > 0) - np.mean(logits > 0)


@pytest.mark.long
@pytest.mark.parametrize(("true", "made"), [(0, 0), (0.04, 0), (0.8, 0.8), (1, 0.8), (2, 1.5)])
def test_the_interval_of_reliance_allows_for_an_edit_that_falls_short(true, made):
    found, reliance = redrawn(true, made)
    assert found["low"] <= reliance <= found["high"]
    assert found["verdict"] == ("fail" if made else "pass")
    assert pd.isna(found["advice"]) != bool(made and "Retrain" in found["advice"])


def test_an_edit_that_paints_in_disease_or_is_not_verified_settles_nothing():
    painted, _ = redrawn(0, 0.45, drift=0.3)
    assert painted["value"] == pytest.approx(0.135, abs=0.02)
    assert -0.07 < painted["low"] < 0.01
    assert "would not settle" in painted["reason"]
    assert pd.isna(painted["more_cases"])
    for found in (painted, redrawn(0, 0, verified=False)[0]):
        assert found["verdict"] == "inconclusive"
        assert "choose another `review.generator`" in found["advice"]
    assert redrawn(0, 0)[0]["verdict"] == "pass"


@pytest.mark.long
def test_leakage_is_checked_only_with_the_training_table():
    table = scored(*cohort(2000), 0.8, 0.8).assign(patient=[f"{n:05d}" for n in range(2000)])
    unknown = audited(table, group="patient")
    assert "leakage" not in set(unknown.findings["check"])
    assert unknown.unexamined["what"].str.startswith("Leakage was not checked").any()
    for first, verdict, share in ((1800, "fail", 0.1), (2000, "pass", 0)):
        training = pd.DataFrame({"patient": range(first, 9000)})
        result = audited(table, group="patient", training=training)
        assert (result.verdict, finding(result, "leakage")["value"]) == (verdict, share)


@pytest.mark.long
@pytest.mark.parametrize(("count", "attributes"), [(4000, 2), (4000, 3), (12000, 3)])
def test_a_fair_model_passes(count, attributes):
    tables = (scored(*cohort(count, 0.3, "ABC", seed), 0.8, 0.8) for seed in range(5))
    verdicts = [audited(table, ["site", "sex", "age"][:attributes]).verdict for table in tables]
    assert verdicts.count("pass") >= 4
    assert "fail" not in verdicts


def test_another_mix_of_classes_is_no_fault_of_the_model():
    table, random = cohort(8000)
    mixes = (random.choice(3, 8000, p=own) for own in ([0.3, 0.6, 0.1], [0.1, 0.3, 0.6]))
    labels = np.where(table["site"] == "A", *mixes)
    places = np.array([0, 1.2, 5])
    seen = places[labels] + random.normal(size=8000)
    scores = pd.DataFrame(softmax(-((seen[:, None] - places) ** 2) / 2, axis=1))
    result = audit_predictions(scores.assign(y=labels, site=table["site"]), "y", [0, 1, 2], "site")
    areas = result.summary.query("metric == 'auc' and class_name == '1'").dropna(subset="level")
    assert np.ptp(areas["value"]) > 0.12
    assert result.verdict == "pass"


def test_few_cases_do_not_excuse_more_than_twice_a_strict_limit():
    table = scored(*cohort(1000), 0.8, 0.8)
    usual, strict = (audited(table, limits={"reliance": own}) for own in (0.1, 0.02))
    assert (usual.verdict, strict.verdict) == ("pass", "inconclusive")


def test_a_pair_of_attributes_can_fail_a_model():
    table, random = cohort(8000)
    crossed = (table["site"] == "A") == (table["sex"] == "F")
    result = audited(scored(table, random, np.where(crossed, 0.95, 0.6), 0.85), ["site", "sex"])
    assert result.findings.query("verdict == 'fail'")["subject"].tolist() == ["pairs of attributes"]


def test_a_value_at_its_limit_asks_for_no_millions_of_images():
    table = pd.DataFrame({"y": [1, 1, 0, 0] * 1000, "site": ["A", "B"] * 2000})
    right = np.arange(4000) // 4 < np.where((table["site"] == "B") & (table["y"] == 1), 799, 900)
    found = finding(audited(table.assign(p=0.1 + 0.8 * (right == table["y"]))), "subgroup", "site")
    assert found["value"] == pytest.approx(-0.101)
    assert "at the limit" in found["reason"]
    assert pd.isna(found["more_cases"])
