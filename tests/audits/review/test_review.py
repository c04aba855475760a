import numpy as np
import pandas as pd
import pytest
from cohorts import audited, cohort, finding, reviewed, scored
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from shortcut_audit.api import audit_predictions
from shortcut_audit.audits.review.chain import ProbeInput
from shortcut_audit.core.errors import AuditError


def tied(count):
    """The site is tied to the label, and the sex to the site."""
    table, random = cohort(count)
    at_b = (random.random(count) < 0.25 + 0.5 * table["y"]).to_numpy()
    male = random.random(count) < 0.2 + 0.6 * at_b
    return table.assign(site=np.where(at_b, "B", "A"), sex=np.where(male, "M", "F")), at_b, random


def test_subgroup_scores_equal_scikit_learns_at_the_declared_threshold():
    table, at_b, random = tied(600)
    labels, scores = table["y"], (0.3 * table["y"] + 0.7 * random.random(600)).round(1)
    summary = audited(table.assign(p=scores), ["site", "sex"], threshold=0.4).summary
    rows = summary.query("level == 'B' and other_level == 'M'").set_index("metric")["value"]
    own = at_b & (table["sex"] == "M")
    true, said = labels[own], scores[own] >= 0.4
    assert rows[["sensitivity", "specificity", "ppv", "npv", "auc"]].tolist() == pytest.approx(
        [
            *recall_score(true, said, average=None)[::-1],
            *precision_score(true, said, average=None)[::-1],
            roc_auc_score(true, scores[own]),
        ]
    )
    rest = recall_score(labels[~own], scores[~own] >= 0.4)
    assert rows["sensitivity_gap"] == pytest.approx(rows["sensitivity"] - rest)


def test_predictive_values_follow_the_prevalence_of_the_use():
    result = audited(scored(*cohort(2000), 0.9, 0.8), requirements={"prevalence": 0.02})
    rows = result.summary[result.summary["attribute"].isna()].set_index("metric")["value"]
    hits, alarms = 0.02 * rows["sensitivity"], 0.98 * (1 - rows["specificity"])
    assert rows["ppv_in_use"] == pytest.approx(hits / (hits + alarms))
    assert rows["npv_in_use"] == pytest.approx((0.98 - alarms) / (1 - hits - alarms))


def test_a_subgroup_with_one_class_or_few_cases_has_a_reason_and_cannot_fail():
    labels, sites = [0, 1] * 200 + [0] * 40 + [1] * 4, [*"AABB" * 100, *"C" * 40, *"D" * 4]
    table = pd.DataFrame({"y": labels, "site": sites})
    result = audited(table.assign(p=table["y"] * (table["site"] != "D")))
    reasons = result.summary.query("reference.isna()").set_index(["level", "metric"])["reason"]
    assert reasons["C", "auc"] == "a class has no case here"
    assert reasons["D", "sensitivity"] == "too few cases"
    found = finding(result, "subgroup", "site")
    assert (found["verdict"], found["level"]) == ("inconclusive", "D")
    assert result.unexamined["what"].str.contains("sensitivity with site 'C'").any()
    assert result.unexamined["what"].str.contains("'D' are too small").any()


def test_the_cause_is_the_attribute_that_moves_the_model_and_not_its_companion():
    table, at_b, random = tied(6000)
    result = audited(scored(table, random, 0.6 + 0.3 * at_b, 0.9 - 0.2 * at_b), ["sex", "site"])
    assert finding(result, "difference", "site")["value"] == pytest.approx(0.25, abs=0.03)
    assert [set(rows["cause"]) for rows in result.causes("model")] == [{"site"}]
    assert "go with site" in finding(result, "difference", "sex")["reason"]
    cost = result.summary.query("attribute == 'site' and metric == 'conflict_cost'")["value"]
    assert cost.item() == pytest.approx(0.25, abs=0.03)


def test_a_large_site_that_cannot_be_compared_does_not_pass():
    table = tied(3000)[0]
    table.loc[2400:, ["site", "y"]] = "C", 1
    found = finding(audited(table.assign(p=table["y"])), "subgroup", "site")
    assert found["verdict"] == "inconclusive"
    assert "with site C: a class has no case here" in found["reason"]


def test_a_calibrated_models_error_in_small_subgroups_is_its_floor():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"p": random.random(720), "site": list("ABCDEFGHIJKL") * 60})
    rows = audited(table.assign(y=random.random(720) < table["p"])).summary
    means = rows.dropna(subset="level").groupby("metric")["value"].mean()
    assert means["calibration_floor"] == pytest.approx(means["calibration_error"], rel=0.2)


def test_probabilities_that_mean_something_else_at_one_site_fail():
    table = scored(*cohort(4000), 0.8, 0.8)
    sure = table["p"].mask(table["site"] == "B", table["p"].round() * 0.98 + table["p"] / 50)
    result = audited(table.assign(p=sure))
    assert result.findings.query("verdict == 'fail'")["check"].tolist() == ["calibration"]


@pytest.mark.long
def test_intervals_count_patients_and_not_their_images():
    missed = []
    for seed in range(20):
        table = scored(*cohort(200, sites="ABCD", seed=seed), 0.75, 0.75)
        summary = audited(table.loc[table.index.repeat(4)].reset_index(), group="index").summary
        rows = summary[summary["metric"].isin(["difference", "sensitivity_gap", "auc_gap"])]
        missed += [*((rows["low"] > 0) | (rows["high"] < 0))]
    assert 0.01 < np.mean(missed) < 0.1


def test_encoding_is_found_within_classes_and_is_no_finding():
    table, at_b, random = tied(800)
    noise = random.normal(size=(800, 30))
    of_site, of_label = (
        reviewed(table.assign(p=table["y"]), features=ProbeInput(np.arange(800), np.c_[noise, own]))
        for own in (at_b, table["y"])
    )
    assert of_site.summary.query("metric == 'encoding'")["value"].item() > 0.99
    chance = of_label.summary.query("metric == 'encoding'")["value"].item()
    assert chance == pytest.approx(0.5, abs=0.06)
    assert of_site.verdict == "pass"


@pytest.mark.parametrize("threshold", [None, 0.1, 0.5])
def test_a_model_with_one_answer_does_not_pass_as_robust(threshold):
    table, at_b, _ = tied(800)
    result = audited(table.assign(p=0.01 + 0.01 * table["y"] + 0.1 * at_b), threshold=threshold)
    check = ("rates", None) if threshold == 0.5 else ("difference", "site")
    assert finding(result, *check)["verdict"] == "fail"


def test_with_three_classes_the_difference_names_the_class_that_moves():
    table = pd.DataFrame({"y": np.tile([0, 1, 2], 200), "site": np.repeat(["A", "B"], 300)})

    def answering(said):
        scores = pd.DataFrame(np.eye(3)[said], columns=list("abc"))
        return audit_predictions(table.join(scores), "y", list("abc"), "site")

    summary = answering(np.where(table["site"] == "B", 2, table["y"])).summary
    values = summary.query("metric == 'difference'").set_index("class_name")["value"]
    assert values.tolist() == pytest.approx([-0.5, -0.5, 0.5])
    assert answering(2 * (table["y"] == 2)).verdict == "fail"
    with pytest.raises(AuditError, match="nearly the same probabilities"):
        answering(0 * table["y"])
