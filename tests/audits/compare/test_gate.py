"""The gate's groups and thresholds, and the losses that it allows."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort
from scipy.special import expit, ndtri
from sklearn.metrics import roc_auc_score

from shortcut_audit.api import AuditError, compare_predictions


def updated(table, random, sensitivity=0.85):
    """The old model's rates are 85%. The new one errs mostly on the same images."""
    shared, signs = random.normal(size=len(table)), 2 * table["y"] - 1
    rates = {"old": 0.85, "new": np.where(table["y"], sensitivity, 0.85)}
    noise = {name: 0.95 * shared + 0.31 * random.normal(size=len(table)) for name in rates}
    return table.assign(**{name: expit(noise[name] + signs * ndtri(rates[name])) for name in rates})


def compared(table, attributes="site", **options):
    return compare_predictions(table, "y", "new", "old", attributes, **options)


def acceptance_in(result):
    entry = re.search(r"add (\{.*\}) to `accept`", result.findings["advice"].iloc[0])[1]
    return ast.literal_eval(entry) | {"reason": "The board agreed."}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("group", ["children", "pair", "small site", "target"])
def test_a_loss_of_twenty_points_in_fifty_positives_is_no_pass(group, seed):
    table, random = cohort(8000, 0.3, "ABC", seed)
    is_in = table["y"].cumsum() <= 50
    if group == "children":
        table["age"] = table["age"].mask(is_in, table["age"] // 6)
    else:
        table["site"] = table["site"].mask(
            table["y"].cumsum() <= (400 if group == "pair" else 50), "T"
        )
        table["sex"] = table["sex"].mask(table["site"] == "T", np.where(is_in, "F", "M"))
    options = {"requirements": {"target": {"site": "T"}}} if group == "target" else {}
    attributes = ["age"] if group == "target" else ["site", "sex", "age"]
    result = compared(updated(table, random, 0.85 - 0.2 * is_in), attributes, **options)
    assert result.verdict != "pass"


def test_a_small_target_has_to_rule_out_a_loss_and_one_without_labels_cannot():
    table, random = cohort(4000, 0.3)
    table.loc[:59, "site"] = "T"
    table, requirements = updated(table, random), {"target": {"site": "T"}}
    assert compared(table).verdict == "pass"
    for own in (table, table.assign(y=table["y"].mask(table["site"] == "T"))):
        found = compared(own, requirements=requirements).findings.iloc[0]
        assert (found["verdict"], found["level"]) == ("inconclusive", "T")


def test_a_large_site_with_a_handful_of_positives_need_not_rule_out_a_loss_of_auc():
    table, random = cohort(8000, 0.3)
    is_there = (table["y"].cumsum() <= 10) | ((table["y"] == 0) & (table.index < 2000))
    table = updated(table.assign(site=table["site"].mask(is_there, "T")), random)
    table.loc[table["y"].idxmax(), ["old", "new"]] = 0.99, 0.01
    result = compared(table)
    assert result.summary.query("level == 'T' and metric == 'auc'")["low"].item() < -0.2
    assert result.verdict == "pass"
    assert result.unexamined["what"].str.contains("site T: too few").any()


@pytest.mark.long
@pytest.mark.parametrize("shift", [-8, 8, -1])
@pytest.mark.parametrize("declared", [{}, {"old_threshold": 0.5}, {"threshold": 0.5}])
def test_moved_scores_fail_until_the_threshold_is_declared_to_move(shift, declared):
    table = updated(*cohort(3000, 0.3))
    table["new"] = expit(np.log(table["old"] / (1 - table["old"])) + shift)
    (found,) = compared(table, **declared).findings.itertuples()
    assert (found.verdict, pd.isna(found.level)) == ("fail", True)
    new, old = map(
        float, re.search(r"both: (\S+) for new.* and (\S+) for old", found.advice).groups()
    )
    assert compared(table, threshold=new, old_threshold=old).verdict == "pass"


@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (-1.5, "fail")])
def test_scores_that_never_reach_a_half_are_compared_where_the_old_model_is_of_use(shift, verdict):
    table = updated(*cohort(4000, 0.3))
    assert (
        compared(table.assign(old=table["old"] / 10, new=table["new"] / 10 * np.exp(shift))).verdict
        == verdict
    )


def repaired(at_a=0, rare=0.08):
    """The old model follows the site, whose prevalence differs. The new one adds `at_a` there."""
    table, random = cohort(8000)
    is_a = table["site"] == "A"
    table["y"] = (random.random(8000) < np.where(is_a, rare, 0.5)).astype(int)
    logits = 2 * table["y"] - 1 + random.normal(size=8000)
    return table.assign(old=expit(logits + np.where(is_a, -1, 1)), new=expit(logits + at_a * is_a))


@pytest.mark.long
def test_a_repair_gets_through_only_with_the_classes_balanced():
    table = repaired()
    assert compared(table, ["site", "sex"], threshold=0.5).verdict == "fail"
    result = compared(table, "sex", threshold=0.5, balance="site")
    assert result.verdict == "pass"
    assert "had lent it" in result.findings["reason"].iloc[0]
    shares = [
        table.groupby(by)["y"].transform("size") / 8000 for by in ("site", "y", ["site", "y"])
    ]
    area = roc_auc_score(table["y"], table["old"], sample_weight=shares[0] * shares[1] / shares[2])
    rows = result.summary.query("kind == 'all' and metric == 'auc'")
    assert rows["baseline_value"].item() == pytest.approx(area)
    lent = result.summary.query("kind == 'level' and attribute == 'site' and lent > 0")
    assert set(lent["level"] + lent["metric"]) == {"Aspecificity", "Bsensitivity"}


@pytest.mark.long
@pytest.mark.parametrize(("at_a", "rare"), [(-8, 0.08), (1.5, 0.08), (1.5, 0)])
def test_balancing_excuses_no_more_than_the_shortcut_had_lent(at_a, rare):
    assert compared(repaired(at_a, rare), threshold=0.5, balance="site").verdict == "fail"


@pytest.mark.long
@pytest.mark.parametrize("requirements", [None, {"target": {"site": "C"}}])
def test_without_an_imbalance_nothing_was_lent(requirements):
    table, random = cohort(6000, 0.25, "ABBC")
    logits = np.where(table["y"], 0.5, -1) + random.normal(size=6000)
    table = table.assign(
        old=expit(logits + table.eval("site == 'C' and y == 1")), new=expit(logits)
    )
    result = compared(table, threshold=0.5, balance="site", requirements=requirements)
    assert result.summary["lent"].max() < 0.06
    assert result.verdict == "fail"


@pytest.mark.long
@pytest.mark.parametrize(("kept", "verdict"), [(0, "pass"), (1.2, "fail")])
def test_a_site_that_was_flagged_more_may_lose_sensitivity_only_for_specificity(kept, verdict):
    table, random = cohort(8000, 0.4, "AB")
    logits, is_b = 2 * table["y"] - 1 + random.normal(size=8000), table["site"] == "B"
    new = logits + np.where(is_b, kept * (1 - table["y"]), 0)
    table = table.assign(old=expit(logits + np.where(is_b, 1.2, -1.2)), new=expit(new))
    assert compared(table, threshold=0.5, balance="site").verdict == verdict


def test_an_accepted_loss_that_did_not_occur_pays_for_no_other():
    table, random = cohort(6000, 0.3, [*"C" * 15, *(f"S{n}" for n in range(30))])
    table = updated(table, random, np.where(table["site"] == "C", 0.85, 0.76))
    loss = {
        "group": {"site": "C"},
        "metric": ["sensitivity", "auc"],
        "loss": 0.3,
        "reason": "Agreed.",
    }
    assert compared(table, accept=[loss]).verdict == "fail"


@pytest.mark.long
def test_a_loss_is_accepted_for_a_task_at_a_site_that_another_task_lacks():
    table, random = cohort(6000, 0.3, "ABC")
    table = updated(table, random, 0.85 - 0.2 * (table["site"] == "C"))
    table = table.assign(z=table["y"].mask(table["site"] == "C"), same=table["old"])
    given = table, ["z", "y"], ["same", "new"], ["old", "same"], "site"
    loss = {"group": {"site": "C"}, "metric": ["sensitivity", "auc"], "loss": 0.3, "of": "y"}
    result = compare_predictions(*given, accept=[loss | {"reason": "Agreed."}])
    assert set(result.findings.query("check == 'regression'")["verdict"]) == {"pass"}


def test_a_loss_among_children_is_named_there_and_not_by_their_quartile():
    table, random = cohort(10_000, 0.3)
    table["age"] = table["age"].mask(table.index < 300, table["age"] // 6)
    result = compared(updated(table, random, np.where(table["age"] < 16, 0.3, 0.85)), "age")
    assert int(result.findings["level"].iloc[0].removeprefix("under ")) <= 21


@pytest.mark.long
def test_a_loss_is_accepted_on_the_record_and_excuses_no_other(tmp_path):
    table, random = cohort(8000, 0.3, "ABCD")
    one, both = (
        updated(table, random, 0.85 - 0.2 * table["site"].isin(list(sites)))
        for sites in ("C", "CD")
    )
    accept = [acceptance_in(compared(one, ["site", "sex"]))]
    result = compared(one, ["site", "sex"], accept=accept)
    assert result.verdict == "pass"
    assert "with site C is accepted: The board agreed." in result.findings["reason"].iloc[-1]
    result.save(tmp_path / "report.html")
    assert "The board agreed." in (tmp_path / "report.html").read_text()
    found = compared(both, accept=accept).findings.iloc[0]
    assert (found["verdict"], found["level"]) == ("fail", "D")
    assert compared(one, accept=[accept[0] | {"loss": 0.05}]).verdict == "fail"
    assert compared(one, accept=[accept[0] | {"metric": "specificity"}]).verdict == "fail"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"group": {"site": "Z"}}, "no group that is compared"),
        ({"group": {"ward": "A"}}, "no group that is compared"),
        ({"of": "cancer"}, "no task or class"),
        ({"of": "0"}, "no task or class"),
        ({"reason": " "}, "reason"),
        ({"model": "old"}, "new model of no pair"),
    ],
)
def test_an_acceptance_that_names_nothing_is_refused(entry, words):
    entry = {"metric": "auc", "loss": 0.1, "reason": "Agreed."} | entry
    with pytest.raises(AuditError, match=words):
        compared(updated(*cohort(200)), accept=[entry])
