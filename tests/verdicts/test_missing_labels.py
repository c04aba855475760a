"""Images without a label are evidence."""

import numpy as np
import pytest
from cohorts import audited, cohort, finding, scored

from shortcut_audit.api import compare_predictions

REQUIRED = {"threshold": 0.5, "requirements": {"sensitivity": 0.9}}


def screened(sensitivity, share=0.1, at=0.5, seed=0):
    """Returns all labels, and the table in which only a `share` of the low scores has one."""
    table, random = cohort(12_000, 0.3, seed=seed)
    table = scored(table, random, sensitivity, 0.95)
    is_labelled = (table["p"] >= at) | (random.random(len(table)) < share)
    return table, table.assign(y=table["y"].where(is_labelled))


def row(result, metric, level=""):
    rows = result.summary.query("metric == @metric and other_level.isna()")
    return rows[rows["level"].fillna("") == level].iloc[0]


@pytest.mark.long
@pytest.mark.parametrize("at", [0.5, 0.3, 0.7])
def test_labels_that_follow_the_score_are_corrected_for(at):
    whole, table = screened(0.6, at=at)
    result, truth = audited(table, **REQUIRED), audited(whole, **REQUIRED)
    assert result.verdict == finding(result, "missing_labels")["verdict"] == "inconclusive"
    for metric in ("sensitivity", "specificity", "ppv", "npv", "auc"):
        found = row(result, metric)
        assert found["low"] <= row(truth, metric)["value"] <= found["high"]
    assert row(result, "sensitivity")["high"] < 0.75


@pytest.mark.long
@pytest.mark.parametrize(("sensitivity", "verdict"), [(0.6, "fail"), (0.98, "pass")])
def test_saying_that_the_score_decided_settles_the_verdict(sensitivity, verdict):
    table = screened(sensitivity, 0.3)[1]
    assert "labelled_by_score" in finding(audited(table, **REQUIRED), "missing_labels")["advice"]
    assert audited(table, labelled_by_score=True, **REQUIRED).verdict == verdict


@pytest.mark.long
def test_the_counts_and_the_possible_rates_are_those_of_counting(tmp_path):
    table = screened(0.6)[1]
    result, own = audited(table, threshold=0.5), table.query("site == 'B'")
    hits, sick, unknown = (own["y"] * (own["p"] >= 0.5)).sum(), own["y"].sum(), own["y"].isna()
    assert row(result, "unlabelled", "B")[["value", "n"]].tolist() == [unknown.mean(), len(own)]
    possible = row(result, "possible_sensitivity", "B")[["low", "value", "high"]].tolist()
    assert possible == pytest.approx([hits / (sick + unknown.sum()), hits / sick, hits / sick])
    flagged = (own["p"][~unknown] >= 0.5).mean()
    assert row(result, "unlabelled_flagged_gap", "B")["value"] == pytest.approx(-flagged)
    result.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"{unknown.sum():,} of {len(own):,}" in page
    assert "Allowed, in grey: ." not in page


def test_nothing_corrects_for_scores_that_never_get_a_label():
    result = audited(screened(0.6, 0)[1], labelled_by_score=True, **REQUIRED)
    assert result.verdict == "inconclusive"
    assert "labelled_by_score" not in finding(result, "missing_labels")["advice"]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_lost_at_random_change_nothing(seed):
    table, random = cohort(6000, seed=seed)
    table = scored(table, random, 0.85, 0.85)
    is_lost = random.random(6000) < np.where(table["site"] == "A", 0.1, 0.6)
    result = audited(table.assign(y=table["y"].mask(is_lost)))
    assert result.verdict == finding(result, "missing_labels")["verdict"] == "pass"
    assert row(result, "sensitivity").equals(row(audited(table[~is_lost]), "sensitivity"))


def test_a_site_whose_misses_have_no_label_is_no_pass():
    table, random = cohort(6000, 0.3, "ABCDEF")
    table = scored(table, random, np.where(table["site"] == "C", 0.55, 0.9), 0.9)
    is_lost = table.eval("site == 'C' and y == 1 and p < 0.5") & (random.random(6000) < 0.8)
    result = audited(table.assign(y=table["y"].mask(is_lost)), threshold=0.5)
    assert result.verdict == finding(result, "missing_labels")["verdict"] == "inconclusive"
    assert "site C" in finding(result, "missing_labels")["reason"]


def test_a_gap_that_no_missing_label_could_close_still_fails():
    table, random = cohort(6000)
    table = scored(table, random, np.where(table["site"] == "B", 0.4, 0.95), 0.9)
    is_lost = (table["p"] < 0.5) & (random.random(6000) < 0.1)
    result = audited(table.assign(y=table["y"].mask(is_lost)), threshold=0.5)
    assert finding(result, "missing_labels")["verdict"] == "inconclusive"
    assert finding(result, "subgroup", "site")["verdict"] == "fail"


@pytest.mark.long
@pytest.mark.parametrize("labels", [0, 1, 20])
def test_a_large_site_with_hardly_any_label_is_no_pass_until_it_is_left_out(labels):
    table = scored(*cohort(6000, sites="ABC"), 0.85, 0.85).assign(new=lambda table: table["p"])
    is_c = table["site"] == "C"
    table["y"] = table["y"].mask(is_c & (is_c.cumsum() > labels))
    found = finding(audited(table), "missing_labels")
    assert found["verdict"] == compare_predictions(table, "y", "new", "p", "site").verdict
    assert found["verdict"] == "inconclusive"
    assert "with site C, or leave them out" in found["advice"]
    assert audited(table[~is_c]).verdict == "pass"


@pytest.mark.long
def test_many_rows_without_a_label_or_a_score_are_a_doubt_unless_they_are_empty():
    table = scored(*cohort(3000), 0.85, 0.85)
    few, many = (table.assign(**{c: table[c][count:] for c in "yp"}) for count in (50, 500))
    assert audited(few).verdict == audited(table.reindex(range(3500))).verdict == "pass"
    assert audited(few).unexamined["what"].str.contains("50 test images without a label").any()
    assert "500 test images have neither" in finding(audited(many), "missing_labels")["reason"]
    assert audited(many).verdict == "inconclusive"


def test_a_follow_up_of_whole_patients_is_corrected_for():
    table, random = cohort(12_000, 0.2)
    table = table.iloc[table.index // 4].reset_index(names="patient")
    table = scored(table, random, 0.7, 0.97)
    is_recalled = table.groupby("patient")["p"].transform("max") >= 0.5
    is_recalled |= (random.random(12_000) < 0.15)[table["patient"]]
    result = audited(table.assign(y=table["y"].where(is_recalled)), group="patient", threshold=0.5)
    assert row(result, "sensitivity")["value"] == pytest.approx(0.7, abs=0.04)


@pytest.mark.long
def test_the_gate_does_not_pass_on_labels_that_the_old_model_chose():
    table = screened(0.8)[1]
    given = table.assign(new=table["p"]), "y", "new", "p", "site", None, 0.5
    assert compare_predictions(*given).verdict == "inconclusive"
    assert compare_predictions(*given, labelled_by_score=True).verdict == "pass"


def test_the_gate_does_not_fail_a_better_model_on_labels_that_the_old_one_chose():
    whole, table = screened(0.6, 0)
    better = scored(whole, np.random.default_rng(1), 0.8, 0.95)["p"]
    result = compare_predictions(table.assign(new=better), "y", "new", "p", "site", None, 0.5)
    assert set(result.findings["verdict"]) == {"inconclusive"}
