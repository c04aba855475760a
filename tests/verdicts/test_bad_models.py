"""Models that must not pass. Each situation is drawn several times."""

import numpy as np
import pandas as pd
import pytest
from cohorts import audited, cohort, finding, reviewed, scored
from helpers import binary
from scipy.special import expit, softmax

from shortcut_audit.api import AuditError, audit_predictions
from shortcut_audit.audits.review.edits import Interventions, Paired

pytestmark = pytest.mark.parametrize("seed", range(3))


def causes(result):
    return [rows["cause"].iloc[0] for rows in result.causes("model")]


@pytest.mark.long
@pytest.mark.parametrize("attributes", [[], "country"])
def test_nothing_passes_while_no_attribute_was_compared(seed, attributes):
    table, random = cohort(2000, seed=seed)
    table = scored(table, random, np.where(table["site"] == "A", 0.99, 0.5), 0.95)
    result = audited(table.assign(country="UK"), attributes)
    assert finding(result, "auc")["verdict"] == "pass"
    assert result.verdict == finding(result, "coverage")["verdict"] == "inconclusive"
    assert "attributes" in finding(result, "coverage")["advice"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "spelled"), [("hospital", int), ("x", float), ("x", "H{}".format)]
)
def test_one_bad_hospital_of_twenty_fails_and_is_named(seed, name, spelled):
    table, random = cohort(8000, sites=range(1, 21), seed=seed)
    table = scored(table, random, np.where(table["site"] == 13, 0.4, 0.9), 0.9)
    result = audited(table.assign(**{name: table["site"].map(spelled)}), name)
    found = finding(result, "subgroup", name)
    assert (result.verdict, found["verdict"], found["level"][-2:]) == ("fail", "fail", "13")
    assert result.summary["level"].nunique() == 20


@pytest.mark.long
def test_every_other_numbered_site_fails(seed):
    table, random = cohort(4800, sites=range(1, 25), seed=seed)
    more = 0.49 * (table["site"] % 2)
    found = finding(audited(scored(table, random, 0.5 + more, 0.99 - more)), "difference", "site")
    assert found["verdict"] == "fail"
    assert abs(found["value"]) > 0.4


def test_losses_in_both_rates_do_not_cancel(seed):
    table, random = cohort(4000, seed=seed)
    rate = np.where(table["site"] == "A", 0.9, 0.75)
    result = audited(scored(table, random, rate, rate))
    assert finding(result, "difference", "site")["verdict"] == "pass"
    assert result.verdict == finding(result, "subgroup_auc", "site")["verdict"] == "fail"


def test_seven_times_the_false_positives_is_no_pass(seed):
    table, random = cohort(4000, 0.3, seed=seed)
    result = audited(scored(table, random, 0.85, np.where(table["site"] == "A", 0.98, 0.86)))
    assert finding(result, "subgroup", "site")["verdict"] != "pass" != result.verdict


def test_a_class_that_is_never_predicted_fails_and_is_named(seed):
    table, random = cohort(4000, seed=seed)
    names = np.array(["a", "b", "c", "rare"])
    labels = random.choice(4, 4000, p=[0.3, 0.3, 0.3, 0.1])
    logits = 3 * np.eye(4)[labels] + random.normal(size=(4000, 4)) - [0, 0, 0, 9]
    table = table.assign(y=names[labels]).join(pd.DataFrame(softmax(logits, 1), columns=names))
    result = audit_predictions(table, "y", list(names), "site")
    found = result.findings.iloc[0]
    assert (result.verdict, found["class_name"], found["value"]) == ("fail", "rare", 0)
    assert "“rare”" in found["reason"]


@pytest.mark.parametrize("threshold", [None, 0.03])
def test_a_rare_disease_is_judged_where_the_model_is_of_use(seed, threshold):
    table, random = cohort(8000, 0.05, seed=seed)
    logits = 1.2 * (1.2 * (table["y"] - 0.5) + random.normal(size=8000)) + np.log(0.05 / 0.95)
    result = audited(table.assign(p=expit(logits + (table["site"] == "B"))), threshold=threshold)
    found = finding(result, "difference", "site")
    assert result.verdict == found["verdict"] == "fail"
    assert found["threshold"] < 0.2
    assert (f"threshold is {found['threshold']:g}" in found["reason"]) == (threshold is None)


@pytest.mark.long
@pytest.mark.parametrize("positives", [0, 3, 9])
def test_a_site_whose_few_positives_are_all_missed_is_no_pass(seed, positives):
    table, random = cohort(2000, seed=seed)
    at_b = table["site"] == "B"
    table["y"] = table["y"].mask(at_b, (at_b.cumsum() <= positives).astype(int))
    result = audited(scored(table, random, np.where(at_b, 0, 0.9), 0.9))
    assert finding(result, "subgroup", "site")["verdict"] != "pass" != result.verdict


@pytest.mark.parametrize("exceptions", [0, 8])
def test_a_label_that_the_site_gives_away_leads_the_findings(seed, exceptions):
    table, _ = cohort(1000, seed=seed)
    at_b = table["site"] == "B"
    table = table.assign(y=(at_b ^ (table.index < exceptions)).astype(int), p=0.1 + 0.8 * at_b)
    first = audited(table, ["sex", "site"]).findings.iloc[0]
    assert first[["check", "subject", "verdict"]].tolist() == ["confounding", "site", "fail"]
    assert "cannot tell" in first["reason"]


def swayed(seed):
    table, random = cohort(3000, seed=seed)
    more = 0.17 * (table["site"] == "B")
    return scored(table, random, 0.75 + more, 0.9 - more)


@pytest.mark.long
def test_attributes_that_mirror_each_other_are_one_problem(seed):
    table = swayed(seed)
    result = audited(table.assign(scanner=table["site"].str.lower()), ["site", "scanner", "sex"])
    assert (result.verdict, causes(result)) == ("fail", ["site or scanner"])
    assert "site or scanner" in result._repr_html_()


@pytest.mark.long
@pytest.mark.parametrize("blank", [None, "", " "])
def test_blanks_that_mirror_the_site_are_not_held_against_women(seed, blank):
    table = swayed(seed)
    table["sex"] = table["sex"].mask(table["site"] == "B", blank)
    result = audited(table, ["sex", "site"])
    assert (result.verdict, causes(result)) == ("fail", ["site"])
    assert result.findings["subject"].iloc[0] == "site"
    gaps = result.summary.query(
        "level == 'F' and other_level.isna() and metric.str.endswith('_gap')"
    )
    assert gaps["value"].abs().max() < 0.1


@pytest.mark.long
def test_no_attribute_vanishes(seed):
    table, random = cohort(3000, seed=seed)
    table = table.assign(
        dose=random.random(3000) * (random.random(3000) < 0.2),
        country="UK",
        note=[f"word {n}" for n in range(3000)],
    )
    table = scored(table, random, np.where(table["dose"] > 0, 0.5, 0.9), 0.9)
    result = audited(table, ["dose", "country", "note"])
    assert finding(result, "subgroup", "dose")["verdict"] == "fail"
    listed = " ".join(result.unexamined["what"])
    assert "attribute country" in listed
    assert "attribute note" in listed


@pytest.mark.long
@pytest.mark.parametrize("lift", [0, 1.6])
def test_an_edit_that_changes_decisions_fails_though_the_auc_holds(seed, lift):
    table, random = cohort(1000, seed=seed)
    logits = 1.2 * (table["y"].to_numpy() - 0.5) + random.normal(size=1000)
    # Either all scores move one way, or the noise is drawn anew.
    blurred = logits + lift if lift else 1.1 * (table["y"] - 0.5) + random.normal(size=1000)
    edit = Paired(np.arange(1000), binary(expit(logits)), binary(expit(blurred)))
    result = reviewed(table.assign(p=expit(logits)), interventions=Interventions({"blur=2": edit}))
    assert result.summary.query("metric == 'auc_change'")["value"].abs().item() < 0.08
    assert result.verdict == finding(result, "perturbation", "image quality")["verdict"] == "fail"


@pytest.mark.long
def test_the_target_site_is_judged_first_and_by_what_the_use_requires(seed):
    table, random = cohort(6000, sites="AAAAAB", seed=seed)
    table = scored(table, random, np.where(table["site"] == "B", 0.83, 0.95), 0.9)
    required = {"sensitivity": 0.91, "target": {"site": "b"}}
    result = audited(table, threshold=0.5, requirements=required)
    assert finding(result, "rates")["verdict"] == "pass"
    first = result.findings.iloc[0]
    assert first[["check", "subject", "verdict"]].tolist() == ["target", "site B", "fail"]


@pytest.mark.long
def test_a_requirement_is_for_the_disease_whichever_class_comes_second(seed):
    table = scored(*cohort(2000, seed=seed), 0.6, 0.95)
    table = table.assign(y=table["y"].map({1: "cancer", 0: "normal"}), p=1 - table["p"])
    with pytest.raises(AuditError, match="second class, 'normal'"):
        audited(table, threshold=0.5, requirements={"sensitivity": 0.9})
    result = audited(table, threshold=0.5, requirements={"sensitivity": {"cancer": 0.9}})
    assert (result.verdict, finding(result, "rates")["least"]) == ("fail", 0.9)
    assert "Specificity for “normal”" in finding(result, "rates")["reason"]


@pytest.mark.long
def test_the_only_named_level_is_held_against_the_blanks(seed):
    for draw in range(4):
        table, random = cohort(2000, 0.1, ["A", *[None] * 7], 4 * seed + draw)
        table = scored(table, random, np.where(table["site"] == "A", 0.65, 0.9), 0.9)
        assert audited(table, ["site", "sex"]).verdict != "pass"


@pytest.mark.long
def test_each_site_of_a_target_is_judged_by_itself(seed):
    table, random = cohort(6000, sites="AAAAABBBBBBBBBC", seed=seed)
    table = scored(table, random, np.where(table["site"] == "C", 0.3, 0.95), 0.9)
    result = audited(table, "sex", requirements={"target": {"site": ["B", "C"]}})
    assert finding(result, "target", "site C")["verdict"] == "fail"


@pytest.mark.long
def test_a_quartile_does_not_hide_the_children(seed):
    table, random = cohort(10_000, seed=seed)
    table["age"] = table["age"].mask(random.random(10_000) < 0.02, table["age"] // 8)
    table = scored(table, random, np.where(table["age"] < 12, 0.2, 0.9), 0.9)
    result = audited(
        table.assign(age=table["age"].astype(str).replace({"89": "89+", "88": "withheld"})), "age"
    )
    assert result.verdict == "fail"
    assert result.summary["level"].nunique() == 5


@pytest.mark.long
@pytest.mark.parametrize("kind", ["datetime64[s]", str])
def test_a_loss_over_time_fails(seed, kind):
    table, random = cohort(2000, seed=seed)
    dates = pd.to_datetime(random.integers(1.58e9, 1.67e9, 2000), unit="s")
    table = scored(table, random, np.where(dates.year == 2022, 0.4, 0.95), 0.9)
    assert audited(table.assign(date=dates.astype(kind)), "date").verdict == "fail"


def test_the_findings_begin_with_the_largest_problem_as_the_report_does(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.random((4000, 3)) < 0.5, columns=["mild", "grave", "label"])
    logits = 2 * table["label"] + 0.7 * table["mild"] + 2 * table["grave"] - 2.3
    table["score"] = expit(logits + random.normal(size=len(table)))
    result = audit_predictions(table, "label", "score", ["mild", "grave"], threshold=0.5)
    failed = result.findings.query("verdict == 'fail'")["cause"].unique().tolist()
    assert failed == causes(result)[: len(failed)]
    assert failed.index("grave") < failed.index("mild")
