import numpy as np
import pytest
from scipy.stats import binomtest

from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison
from shortcut_audit.core.estimates import Z_95, Change, Estimate, Proportion, Stated

CHECK, EITHER_WAY = Check("c", "Title"), AcceptanceRange(-0.1, 0.1)


def judged(*statistics):
    return CHECK.evaluate([Comparison(Estimate("m", 100, own), EITHER_WAY) for own in statistics])


def test_where_all_cases_are_alike_the_interval_is_wilsons():
    expected = binomtest(30, 30).proportion_ci(method="wilson")
    assert Proportion(np.ones(1001), 30).bounds(Z_95) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("interval", "verdict", "more"),
    [
        ((0.2, 0.11, 0.3), "fail", None),
        ((-0.2, -0.3, -0.11), "fail", None),
        ((0, -0.1, 0.1), "pass", None),
        ((0.05, -0.051, 0.151), "inconclusive", 350),
        ((-0.15, -0.251, -0.049), "inconclusive", 350),
        ((0.1, 0.0495, 0.1505), "inconclusive", None),
    ],
)
def test_a_verdict_rests_on_the_interval_and_says_what_would_settle_it(interval, verdict, more):
    found = judged(Stated(*interval))
    assert (found.verdict, found.details.get("more_cases")) == (verdict, more)


@pytest.mark.parametrize(
    ("value", "allowance", "more"),
    [
        (0.3, (0.15, 0), 350),
        (-0.3, (0, 0.15), 350),
        (0, (0, 0.05), 350),
        (0.3, (0.25, 0), None),
        (0.2, (0.4, 0), None),
    ],
)
def test_more_cases_do_not_shrink_the_allowance_for_a_bias(value, allowance, more):
    replicates = value + np.array([0, -1, 1]) * 0.101 / Z_95
    found = judged(Change(replicates, [1000], allowance))
    assert (found.verdict, found.details.get("more_cases")) == ("inconclusive", more)


def test_many_comparisons_make_a_fail_harder_and_a_pass_no_harder():
    within, beyond = Stated(0, -0.099, 0.099), Stated(0.2, 0.11, 0.29)
    assert judged(*[within] * 20).verdict == "pass"
    assert judged(beyond).verdict == "fail"
    assert judged(beyond, *[within] * 20).verdict == "inconclusive"


def test_what_was_not_measured_is_no_pass():
    unmeasured = Comparison(Estimate("sensitivity", 0, reason="too few cases"), EITHER_WAY)
    found = CHECK.evaluate([Comparison(Estimate("m", 9, Stated(0, 0, 0)), EITHER_WAY), unmeasured])
    assert found.verdict == "inconclusive"
    assert "too few cases" in found.reason
