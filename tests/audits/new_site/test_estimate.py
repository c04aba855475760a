"""The estimate for a new site, on scores whose true rates are known."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

from shortcut_audit.api import AuditError, estimate_performance
from shortcut_audit.audits.alignment.config import Expectation
from shortcut_audit.audits.alignment.criteria import judged
from shortcut_audit.audits.alignment.estimation import Estimator
from shortcut_audit.audits.alignment.problem import Domain, DomainShift
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.tasks import Task, with_complement

RATES = ["sensitivity", "specificity"]


def site(count=6000, prevalence=0.3, lift=0, separation=2, seed=1):
    random = np.random.default_rng(seed)
    y = (np.arange(count) < prevalence * count).astype(int)
    return pd.DataFrame(
        {"y": y, "p": expit(separation * (y - 0.5) + lift + random.normal(size=count))}
    )


HOME = site(seed=0)


def estimated(target, prevalence=None, home=HOME, **options):
    return estimate_performance(
        home, target.drop(columns="y"), "y", "p", 0.5, prevalence, **options
    )


def rows(result, method="estimate"):
    return result.summary[result.summary["method"] == method].set_index("metric")


def truth(target, threshold=0.5):
    flagged, positive = target["p"] >= threshold, target["y"] == 1
    rates = flagged[positive].mean(), 1 - flagged[~positive].mean(), positive[flagged].mean()
    return pd.Series([*rates, flagged.mean()], [*RATES, "ppv", "flagged"])


def holds(result, target):
    true = truth(target)
    found = rows(result).loc[true.index]
    return true.between(found["low"], found["high"]).all()


@pytest.mark.parametrize(("prevalence", "lift"), [(0.3, 0), (0.3, 1), (0.05, 1), (0.6, -1)])
def test_given_the_prevalence_it_finds_the_rates_after_a_drift(prevalence, lift):
    target = site(prevalence=prevalence, lift=lift)
    result, true = estimated(target, prevalence), truth(target)
    assert rows(result).loc[true.index, "value"].tolist() == pytest.approx(true.tolist(), abs=0.05)
    assert holds(result, target)
    aligned = rows(result, "alignment").loc[RATES, "value"].tolist()
    assert aligned == pytest.approx(true[RATES].tolist(), abs=0.025)
    assert result.verdict == ("fail" if lift else "inconclusive")


@pytest.mark.parametrize("separation", [1.6, 2.3])
def test_the_range_allows_for_another_ranking(separation):
    target = site(lift=0.5, separation=separation)
    assert holds(estimated(target, 0.3), target)


def test_the_less_is_known_of_the_prevalence_the_wider_is_the_range():
    target, widths = site(prevalence=0.1, lift=0.5), []
    for prevalence in (0.1, (0.05, 0.2), "unknown"):
        result = estimated(target, prevalence)
        assert holds(result, target)
        widths.append(np.subtract(*rows(result).loc["specificity", ["high", "low"]]))
    assert widths[0] < widths[1] / 2 < widths[2] / 2
    assert "prevalence at the new site is unknown" in result.unexamined["what"][0]


def test_sicker_patients_alone_fail_no_model():
    target = site(prevalence=0.6)
    for prevalence in (0.6, None):
        result = estimated(target, prevalence)
        assert result.verdict == "inconclusive"
        values = rows(result).loc[RATES, "value"].tolist()
        assert values == pytest.approx(truth(target)[RATES].tolist(), abs=0.03)


@pytest.mark.long
@pytest.mark.parametrize(
    ("target", "given", "patients", "appearance"),
    [
        (site(), 0.3, "unchanged", "unchanged"),
        (site(prevalence=0.1), 0.1, "changed", "unchanged"),
        (site(lift=1), 0.3, "unchanged", "changed"),
        (site(prevalence=0.1, lift=1), 0.1, "changed", "changed"),
        (site(), None, "unchanged", "unchanged"),
        (site(20_000, 0.6), None, "changed", "unchanged"),
        (site(prevalence=0, lift=2), None, "unknown", "unknown"),
        (site(lift=-2), None, "unknown", "changed"),
        (site(300, lift=0.6), None, "unknown", "unknown"),
    ],
)
def test_what_changed(target, given, patients, appearance):
    changes = estimated(target, given).tables["changes"]
    assert changes[["patients", "appearance"]].values.tolist() == [[patients, appearance]]


def test_the_restoring_threshold_brings_back_the_rates_of_home():
    target = site(prevalence=0.1, lift=1)
    result = estimated(target, 0.1)
    threshold = rows(result).loc["restoring_threshold", "value"]
    assert threshold == pytest.approx(expit(1), abs=0.015)
    restored = truth(target, threshold)[RATES].tolist()
    assert restored == pytest.approx(truth(HOME)[RATES].tolist(), abs=0.03)


def test_the_printed_threshold_has_the_digits_that_matter_and_ties_get_none():
    target = site(lift=4.2)
    advice = estimated(target, 0.3).findings["advice"][0]
    restored = truth(target, float(advice.split()[3]))[RATES].tolist()
    assert restored == pytest.approx(truth(HOME)[RATES].tolist(), abs=0.03)
    tied = estimated(site(lift=1).round(), 0.3, HOME.round())
    assert "no threshold restores" in tied.findings["advice"][0]


@pytest.mark.parametrize(("home", "there", "lift"), [(0.02, 0.3, -0.3), (0.5, 0.01, 0)])
def test_an_unknown_prevalence_far_from_the_homes_fails_no_model(home, there, lift):
    target = site(prevalence=there, lift=lift, separation=2.5)
    result = estimated(target, None, site(10_000, home, separation=2.5, seed=0))
    assert result.verdict == "inconclusive"
    assert holds(result, target)


def test_the_class_is_named():
    home = HOME.assign(y=HOME["y"].map({0: "cancer", 1: "normal"}))
    assert "for “normal”" in estimated(site(), {"cancer": 0.7}, home).findings["reason"][0]
    with pytest.raises(AuditError, match="not clear what the `prevalence` is of"):
        estimated(site(), 0.7, home)


def test_labels_without_any_positive_still_show_the_false_alarms():
    target = site(600, 0, lift=1.5)
    assert estimated(target, 0.005, labels=target["y"]).verdict == "fail"


def test_the_baselines_equal_their_plain_definitions():
    target = site(lift=0.7)
    result, flagged = estimated(target, 0.3), target["p"] >= 0.5
    chances = (
        IsotonicRegression(out_of_bounds="clip").fit(HOME["p"], HOME["y"]).predict(target["p"])
    )
    high, low = HOME[HOME["p"] >= 0.5], HOME[HOME["p"] < 0.5]
    hits = (target["p"] >= high["p"].quantile(1 - high["y"].mean())).sum()
    misses = (~flagged & (target["p"] >= low["p"].quantile(1 - low["y"].mean()))).sum()
    expected = {
        "no_change": truth(HOME)["sensitivity"],
        "cbpe": chances[flagged].sum() / chances.sum(),
        "cm_atc": hits / (hits + misses),
    }
    found = {method: rows(result, method).loc["sensitivity", "value"] for method in expected}
    assert found == pytest.approx(expected, abs=0.005)


def test_a_requirement_fails_a_site_that_is_no_worse_than_home():
    result = estimated(site(), requirements={"specificity": 0.95, "prevalence": 0.3})
    assert result.findings[["verdict", "metric"]].values.tolist() == [["fail", "specificity"]]


def test_labels_in_the_target_are_never_read():
    target = site(lift=1)
    given = estimate_performance(HOME, target.assign(y=1 - target["y"]), "y", "p", 0.5, 0.3)
    pd.testing.assert_frame_equal(given.summary, estimated(target, 0.3).summary)


def with_forecast(target, edited, prevalence, truth=None):
    def images(table, labels):
        return Domain(
            table.index, table.index.to_numpy(), labels, with_complement(table["p"].values)
        )

    home = images(HOME, HOME["y"].to_numpy())
    shift = DomainShift(
        Task(("0", "1"), 0.5), home, images(target, np.full(len(target), -1)), truth=truth
    )
    if edited is not None:
        shift = replace(shift, forecast=[home.probabilities, with_complement(edited["p"].values)])
    expected = Expectation(prevalence=prevalence)
    results = Estimator(expected, Requirements(), Limits(), 0).estimate([shift], model="m")
    return replace(judged(results, {}, Limits()), summary=results.summary, tables=vars(results))


def test_a_forecast_adds_a_loss_of_ranking_that_the_scores_hide():
    def blurred(seed):
        """The scores spread as in the reference, but half of them belong to other images."""
        table = site(seed=seed)
        table.loc[::2, "p"] = np.random.default_rng(0).permutation(table["p"][::2])
        return table

    target = blurred(1)
    assert not holds(with_forecast(target, None, 0.3), target)
    assert holds(result := with_forecast(target, blurred(0), 0.3), target)
    assert rows(result).loc["auc_change", "value"] == pytest.approx(-0.21, abs=0.02)
    assert result.verdict == "fail"
    assert "cannot restore the ranking" in result.findings["advice"][0]


def test_a_forecast_of_false_positives_fails_though_neither_auc_nor_prevalence_tells():
    target = site(lift=1)
    assert with_forecast(target, None, None).verdict == "inconclusive"
    result = with_forecast(target, site(lift=1, seed=0), None)
    assert result.findings[["verdict", "metric"]].values.tolist() == [
        ["fail", "specificity_change"]
    ]
    assert holds(result, target)


def test_a_forecast_shows_a_change_of_appearance_that_looks_like_sicker_patients():
    target = site(20_000, 0.6)
    states = (with_forecast(target, site(lift=lift, seed=0), None) for lift in (0, 1))
    assert [own.tables["changes"]["appearance"][0] for own in states] == ["unchanged", "changed"]


def test_the_targets_own_scores_override_a_forecast():
    result = with_forecast(target := site(), site(lift=2, seed=0), 0.3)
    assert result.verdict == "inconclusive"
    assert holds(result, target)


def test_a_site_whose_flagged_images_alone_have_labels_is_not_taken_as_measured():
    target = site()
    for known, checks in ((target["p"] > 0.3, ["selection"]), (target.index % 3 > 0, [])):
        result = with_forecast(target, None, 0.3, np.where(known, target["y"], -1))
        assert result.findings["check"].tolist() == checks


def labelled(target, count=None, seed=0, **options):
    tables = estimated(target, 0.1, seed=seed, **options).tables
    first = tables["worklist"]["sample_id"][: count or tables["changes"]["needed"][0]]
    return target["y"][first.tolist()]


@pytest.mark.long
def test_the_worklists_labels_give_unbiased_rates_at_the_promised_width():
    target, runs = site(3000, 0.1, separation=1.5), []
    for seed in range(12):
        labels = labelled(target, seed=seed, home=HOME[::6])
        # The prevalence that is given here is wrong, and the labels overrule it.
        found = rows(estimated(target, 0.4, HOME[::6], labels=labels, seed=seed))
        naive = truth(target.loc[labels.index])
        runs.append([*found.loc["sensitivity", ["value", "low", "high"]], naive["specificity"]])
        assert found.loc["specificity", "value"] == pytest.approx(truth(target).iloc[1], abs=0.02)
    values, lows, highs, naive = np.transpose(runs)
    true = truth(target)
    assert values.mean() == pytest.approx(true["sensitivity"], abs=0.03)
    assert ((lows <= true["sensitivity"]) & (true["sensitivity"] <= highs)).sum() >= 11
    assert np.mean(highs - lows) == pytest.approx(0.2, abs=0.05)
    assert abs(naive.mean() - true["specificity"]) > 0.025


@pytest.mark.long
def test_only_labels_earn_a_pass_and_they_see_what_scores_cannot():
    fair = site(20_000, 0.1)
    random = fair.assign(y=np.random.default_rng(0).permutation(fair["y"]))
    labels = [labelled(target, width=0.08) for target in (fair, random)]
    verdicts = [estimated(fair, 0.1, labels=own).verdict for own in (None, *labels)]
    assert verdicts == ["inconclusive", "pass", "fail"]


@pytest.mark.long
def test_labels_that_were_made_for_a_reason_do_not_count():
    target = site(prevalence=0.1)
    labels = labelled(target, 300)
    biopsied = target["y"][(target["y"] == 1) & (target["p"] > 0.5)].drop(
        labels.index, errors="ignore"
    )
    plain, mixed = (
        estimated(target, 0.1, labels=own) for own in (labels, pd.concat([labels, biopsied]))
    )
    values = [rows(own).loc["sensitivity", "value"] for own in (plain, mixed)]
    assert values[0] == pytest.approx(values[1], abs=0.03)
    assert "do not follow the worklist" in mixed.unexamined["what"][0]
    unused = estimated(target, 0.1, labels=biopsied)
    assert "None of the" in unused.unexamined["what"][0]
    assert "At a prevalence of 10%, expect" in unused.findings["reason"][0]


def test_the_worklist_is_the_same_for_rows_in_another_order():
    target = site(prevalence=0.1).set_axis([f"image {n}" for n in range(6000)])
    assert labelled(target, 50).index.equals(labelled(target[::-1], 50).index)


def test_several_tasks_and_several_classes(tmp_path):
    other = {"z": HOME["y"].to_numpy()[::-1], "q": HOME["p"].to_numpy()[::-1]}
    target = pd.DataFrame({"p": site(lift=1)["p"], "q": site(prevalence=0.1)["p"]})
    given = HOME.assign(**other), target, ["y", "z"], ["p", "q"], 0.5
    result = estimate_performance(*given, {"y": 0.3, "z": 0.1})
    assert dict(result.findings[["task", "verdict"]].values) == {"y": "fail", "z": "inconclusive"}
    result.save(tmp_path / "tasks.html")
    assert "What to expect at the new site: y" in (tmp_path / "tasks.html").read_text()
    with pytest.raises(AuditError, match="not clear what the `prevalence` is of"):
        estimate_performance(*given, 0.3)

    random, y = np.random.default_rng(0), np.arange(3000) % 3
    home, moved = (
        pd.DataFrame(
            np.exp(2 * np.eye(3)[y] + lift + random.normal(size=(3000, 3))), columns=[*"abc"]
        ).pipe(lambda odds: odds.div(odds.sum(axis=1), axis=0))
        for lift in (0, [1.5, 0, 0])
    )
    home["y"] = np.array([*"abc"])[y]
    result = estimate_performance(
        home, moved, "y", [*"abc"], prevalence=dict.fromkeys("abc", 1 / 3)
    )
    recalls = (moved.to_numpy().argmax(axis=1) == y).reshape(-1, 3).mean(axis=0)
    assert rows(result).loc["sensitivity", "value"].tolist() == pytest.approx(recalls, abs=0.05)
    result.save(tmp_path / "classes.html")


@pytest.mark.long
@pytest.mark.parametrize("score", [0, 1, 0.5])
def test_a_model_that_gives_one_score_at_the_new_site_fails(score, tmp_path):
    result = estimated(site().assign(p=score), 0.3)
    assert result.verdict == "fail"
    result.save(tmp_path / "report.html")


def test_constant_scores_have_the_auc_of_chance():
    area = rows(estimated(site().assign(p=0.3), 0.3)).loc["auc", ["value", "low", "high"]]
    assert area.tolist() == pytest.approx([0.5] * 3)


def test_a_model_that_ranks_better_is_not_expected_to_be_worse_and_a_change_is_printed():
    result = estimated(target := site(lift=-0.4, separation=2.6), 0.3)
    assert holds(result, target)
    assert result.verdict == "inconclusive"
    assert "as after a change of appearance" in repr(estimated(site(lift=-0.6), 0.3))


def test_a_wrong_prevalence_fails_no_real_model_whose_scores_pile_up_at_1(real_data):
    table = pd.read_csv(real_data / "site-predictions/camelyon-home.csv.gz")
    home, others = table.iloc[::2], table.iloc[1::2]
    target = pd.concat([others.query("label == 1"), others.query("label == 0").iloc[::4]])
    result = estimate_performance(home, target, "label", "pred1", 0.5, prevalence=0.95)
    assert result.verdict == "inconclusive"


@pytest.mark.long
@pytest.mark.parametrize(("true", "guess"), [(0.5, 0.25), (0.3, 0.45)])
def test_a_prevalence_that_is_wrong_by_half_fails_no_model_unless_it_is_a_range(true, guess):
    home, target = site(separation=4, seed=0), site(prevalence=true, separation=4)
    result = estimated(target, guess, home)
    assert result.verdict == "inconclusive"
    assert "wrong by half" in result.findings["reason"][0]
    assert estimated(target, (guess - 0.01, guess + 0.01), home).verdict == "fail"
    table = result.tables["prevalences"].query("metric == 'sensitivity'")
    assert table["value"].is_monotonic_decreasing
    assert table["prevalence"].iloc[2] == pytest.approx(guess)


def with_tasks(table, seed):
    """Five tasks, each of which orders the images in its own way."""
    orders = (np.random.default_rng([seed, n]).permutation(len(table)) for n in range(5))
    parts = (
        table.iloc[own].reset_index(drop=True).add_suffix(str(n)) for n, own in enumerate(orders)
    )
    return pd.concat(parts, axis=1)


@pytest.mark.long
def test_one_worklist_serves_all_tasks_and_never_asks_for_more_than_there_is():
    labels, scores = ([f"{kind}{n}" for n in range(5)] for kind in "yp")
    home, target = with_tasks(HOME, 0), with_tasks(site(4000, lift=0.5), 1)
    given = home, target[scores], labels, scores, 0.5, dict.fromkeys(labels, 0.3)
    first = estimate_performance(*given)
    listed, (needed,) = first.tables["worklist"], first.tables["changes"]["needed"].unique()
    assert listed["sample_id"].is_unique
    assert listed["order"].tolist() == list(range(1, 2 * needed + 1))
    result = estimate_performance(
        *given, labels=target[labels].loc[listed["sample_id"][:needed].tolist()]
    )
    assert result.tables["changes"]["has_labels"].all()
    assert result.tables["changes"]["left_out"].max() <= 10
    found, true = rows(result).loc["specificity"], truth(site(4000, lift=0.5))["specificity"]
    assert found["value"].mean() == pytest.approx(true, abs=0.03)
    assert (found["corrected_high"] > found["high"]).all()
    assert estimated(site(60, 0.05), 0.05).tables["changes"]["needed"].item() == 60


def test_too_few_patients_are_named():
    for home, target in ((HOME[1795:], site()), (HOME, site(20))):
        result = estimated(target, 0.3, home)
        assert result.verdict == "inconclusive"
        assert "needs" in result.findings["reason"][0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prevalence": 2}, "0.02 for 2%"),
        ({"prevalence": (0.1, 0.2, 0.3)}, "or a range"),
        ({"prevalence": {"melanoma": 0.1}}, "names 'melanoma'"),
        ({"target": site().rename(columns={"p": "P"})}, "`target`: The table has no column 'p'"),
        ({"target": site().assign(p=np.nan)}, "`target`: .*there is no score"),
        ({"target": site()["p"]}, "`target` is a Series"),
        ({"reference": HOME["p"]}, "`reference` is a Series"),
        ({"labels": pd.Series([1], [-5])}, "is not in that of `target`"),
        ({"labels": pd.Series(["yes"])}, "`labels` has 'yes'"),
        ({"labels": [0, 1]}, "Its index is the worklist's"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(AuditError, match=message):
        estimate_performance(
            **{"reference": HOME, "target": site()} | changes, label="y", scores="p"
        )


@pytest.mark.long
def test_it_needs_no_torch():
    code = (
        "import sys, pandas as pd; from shortcut_audit.api import estimate_performance\n"
        "table = pd.DataFrame({'y': [0, 1] * 50, 'p': [n / 100 for n in range(100)]})\n"
        "estimate_performance(table, table, 'y', 'p')._repr_html_(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_published_scores_from_other_scanners(real_data):
    def read(name):
        table = pd.read_csv(real_data / f"site-predictions/breast-{name}.csv.gz")
        return table.assign(y=table["malignant"].astype(int), p=table["pred1"])

    home, target = read("A"), read("B")
    given = home, target[["p", "id"]], "y", "p", 0.15, target["y"].mean()
    result, true = estimate_performance(*given, group="id"), truth(target, 0.15)
    assert rows(result).loc["specificity", "value"] == pytest.approx(true["specificity"], abs=0.01)
    assert true["sensitivity"] == pytest.approx(rows(result).loc["sensitivity", "value"], abs=0.04)
    assert result.verdict == "fail"
