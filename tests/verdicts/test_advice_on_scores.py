"""Following the advice of a finding on the scores changes that finding."""

import re

import numpy as np
import pytest
from cohorts import audited, cohort, finding, scored
from scipy.special import expit


def graded(count=4000, separation=3, shift=0, sites="AB"):
    """`shift` moves the logits, everywhere or at each of the sites."""
    table, random = cohort(count, sites=sites)
    logits = separation * (table["y"] - 0.5) + random.normal(size=count)
    return table.assign(
        p=expit(logits + (table["site"].map(shift) if isinstance(shift, dict) else shift))
    )


def threshold_in(found):
    return float(re.search(r"`threshold` of ([\d.e-]+\d)", found["advice"])[1])


@pytest.mark.long
def test_a_model_that_misses_most_of_a_class_fails_until_its_threshold_or_its_use_allows():
    table = graded(shift=-2)
    found = finding(audited(table, threshold=0.5), "rates")
    assert (found["verdict"], found["value"]) == ("fail", pytest.approx(0.31, abs=0.02))
    assert audited(table, threshold=threshold_in(found)).verdict == "pass"
    assert "`requirements`" in found["advice"]
    assert audited(table, threshold=0.5, requirements={"sensitivity": 0.25}).verdict == "pass"


def test_no_threshold_is_offered_where_none_would_do():
    required = {"threshold": 0.5, "requirements": {"sensitivity": 0.9, "specificity": 0.9}}
    found = finding(audited(graded(separation=2), **required), "rates")
    assert found["advice"] == "No threshold meets both minima, so improve the model."
    assert finding(audited(graded(), **required), "rates")["verdict"] == "pass"


def test_a_better_ranking_is_what_changes_a_low_auc():
    found = finding(audited(graded(separation=0.4)), "auc")
    assert (found["verdict"], "threshold" in found["advice"]) == ("fail", False)
    assert finding(audited(graded()), "auc")["verdict"] == "pass"


@pytest.mark.parametrize("sensitivity", [None, 0.85])
def test_a_target_passes_alone_at_the_threshold_that_is_offered(sensitivity):
    table = graded(shift={"A": 0, "B": -1.2})
    requirements = {"target": {"site": "B"}, "sensitivity": sensitivity}
    found = finding(audited(table, threshold=0.5, requirements=requirements), "target", "site B")
    assert found["verdict"] == "fail"
    assert "on the images of site B alone" in found["advice"]
    alone = audited(
        table.query("site == 'B'"), threshold=threshold_in(found), requirements=requirements
    )
    assert finding(alone, "target", "site B")["verdict"] == "pass"


@pytest.mark.long
@pytest.mark.parametrize(
    "check", ["difference", "subgroup", "subgroup_auc", "calibration", "spread"]
)
def test_a_gap_ends_without_the_level_that_does_worse(check):
    table, random = cohort(12_000, sites="ABCDEFGHIJ")
    table = scored(table, random, np.where(table["site"] == "C", 0.25, 0.9), 0.9)
    found = finding(audited(table, threshold=0.5), check, "site")
    assert found["verdict"] == "fail"
    assert "without their images" in found["advice"]
    assert (
        finding(audited(table.query("site != 'C'"), threshold=0.5), check, "site")["verdict"]
        == "pass"
    )


def test_as_many_more_images_as_are_asked_for_settle_a_check():
    table = graded(300, 1.6)
    found = finding(audited(table.assign(id=table.index), group="id"), "subgroup", "site")
    assert found["verdict"] == "inconclusive"
    more = table.loc[np.arange(300 + found["more_cases"]) % 300].reset_index(drop=True)
    # Equal scores would count as copies of one image.
    more = more.assign(p=more["p"] * (1 - more.index * 1e-9), id=more.index)
    assert finding(audited(more, group="id"), "subgroup", "site")["verdict"] != "inconclusive"


def test_an_attribute_that_varies_ends_the_doubt_about_coverage():
    table = graded(sites="A")
    assert "whose values differ" in finding(audited(table), "coverage")["advice"]
    assert audited(table, ["site", "sex"]).verdict == "pass"
