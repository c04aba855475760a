"""Thresholds for each site, for scores whose truth is known."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from shortcut_audit.api import AuditError, compare_predictions, repair_predictions


def table(separation=2, lift=2, prevalences=(0.2, 0.6), sizes=(3000, 3000)):
    random, is_b = np.random.default_rng(0), np.repeat([0, 1], sizes)
    y = 1 * (random.random(len(is_b)) < np.take(prevalences, is_b))
    honest = separation * (y - 0.5) + random.normal(size=len(y))
    columns = {"y": y, "site": np.take(["A", "B"], is_b), "honest": honest}
    return pd.DataFrame(columns | {"p": expit(honest + lift * (is_b - 0.5))})


def mended(frame, **options):
    return repair_predictions(frame, "y", "p", ["site"], None, 0.5, remove="site", **options)


def rates(frame, thresholds):
    is_right = (frame["p"] >= frame["site"].map(thresholds)) == frame["y"]
    return is_right.groupby([frame["y"], frame["site"]]).mean()


def reason(result):
    return result.findings.query("check == 'repair'")["reason"].iloc[0]


@pytest.mark.long
@pytest.mark.parametrize("names", [{"A": 1, "B": 2}, {"A": False, "B": True}])
def test_the_thresholds_stand_under_the_callers_own_values(names):
    frame = table().assign(site=lambda own: own["site"].map(names))
    assert rates(frame, mended(frame).threshold).between(0.78, 0.9).all()


def test_blanks_and_minor_sites_get_a_threshold_too():
    frame = table()
    frame.loc[:40, "site"], frame.loc[41:80, "site"] = None, "C"
    assert frame["site"].map(mended(frame).threshold).notna().all()


def test_the_printed_thresholds_have_the_digits_that_matter():
    frame = table(lift=22)
    printed = {
        site: float(own)
        for own, site in re.findall(r"([\d.e-]+) for (\w)\b", reason(mended(frame)))
    }
    assert np.ptp(rates(frame, printed)[1]) < 0.06


def test_a_task_that_is_left_alone_keeps_its_threshold():
    frame = table().assign(z=lambda own: own["y"], q=lambda own: expit(own["honest"]))
    fixed = repair_predictions(frame, ["y", "z"], ["p", "q"], ["site"], None, 0.5)
    assert (fixed.threshold["z"], list(fixed.threshold["y"].index)) == (0.5, ["A", "B"])


@pytest.mark.long
@pytest.mark.parametrize("rate", ["specificity", "sensitivity"])
def test_a_requirement_moves_the_thresholds(rate):
    fixed = mended(frame := table(), requirements={rate: 0.92})
    assert (rates(frame, fixed.threshold)[1 * (rate == "sensitivity")] > 0.9).all()


@pytest.mark.long
def test_scores_that_are_only_the_site_get_no_recommendation():
    fixed = mended(table(separation=0))
    assert not fixed.recommended
    assert "better than chance" in reason(fixed)


def test_scores_that_rank_backwards_within_the_sites_are_refused():
    with pytest.raises(AuditError, match="backwards"):
        mended(table(separation=-1.5, lift=6, prevalences=(0.1, 0.9)))


def test_the_dependence_of_hard_decisions_is_seen():
    fixed = mended(table().round({"p": 0}))
    assert "no significant dependence" not in reason(fixed)
    assert fixed.tables["trials"].query("method == 'control'")["dependence"].item() > 0.3


def test_a_site_where_the_old_model_finds_nothing_excuses_no_rate_below_a_half():
    frame = table(3, 0, (0.015, 0.5), (10_000, 4000))
    frame["old"] = expit(frame["honest"] - 0.5 - 3 * (frame["site"] == "A"))
    frame["new"] = expit(frame["honest"] - 1.75)
    result = compare_predictions(
        frame, "y", "new", "old", ["site"], balance=["site"], threshold=0.5
    )
    assert result.findings[["verdict", "level"]].values.tolist() == [["fail", "B"]]
