"""Odd subgroups and small sites: no gap hides in them, and a fair model is settled."""

import re

import numpy as np
import pandas as pd
import pytest
from cohorts import audited, cohort, finding, scored
from scipy.special import expit, ndtri
from scipy.stats import binomtest

from shortcut_audit.api import AuditError, audit_predictions
from shortcut_audit.data.levels import reading_of


def with_rates(table, groups, sensitivity, specificity=0.9):
    """Each of the `groups` has exactly its rates, so that no luck decides."""
    by = table.groupby([groups, table["y"]])["y"]
    place = (by.cumcount() + 0.5) / by.transform("size")
    shift = np.where(table["y"], ndtri(sensitivity), -ndtri(specificity))
    return table.assign(p=expit(ndtri(place) + shift))


@pytest.mark.long
@pytest.mark.parametrize("ages", [(1, 16), (95, 105)])
@pytest.mark.parametrize(("count", "name"), [(5000, "age"), (15_000, "Alter"), (5000, "site")])
def test_a_clear_gap_at_an_end_of_a_quantity_blocks_a_pass(ages, count, name):
    table, random = cohort(count, 0.3)
    table = scored(table, random, 0.9, 0.9)
    end = table[:100].assign(y=np.arange(100) < 30, age=random.integers(*ages, 100))
    table = pd.concat([with_rates(end, 0 * end["age"], 0.6).astype({"y": int}), table[100:]])
    found = finding(
        audited(table[["y", "p"]].assign(**{name: table["age"]}), name), "subgroup", name
    )
    assert found["verdict"] != "pass"
    assert found["level"].startswith("under") == (ages[0] == 1)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_a_clear_gap_in_the_middle_of_a_quantity_blocks_a_pass(seed):
    table, random = cohort(5000, 0.3, seed=seed)
    table["dose"] = random.random(5000)
    table = scored(table, random, np.where(table["dose"].between(0.42, 0.45), 0.35, 0.9), 0.9)
    assert audited(table, "dose").verdict != "pass"


@pytest.mark.long
@pytest.mark.parametrize("first", [1, 1001])
def test_bad_practices_fail_whatever_their_column_is_called(first):
    table, random = cohort(3000, 0.4, range(first, first + 200))
    is_bad = (random.random(200) < 0.3)[table["site"] - first]
    table = scored(table, random, np.where(is_bad, 0.3, 0.95), 0.9)
    found = [
        audited(table[["y", "p"]].assign(**{name: table["site"]}), name).findings
        for name in ("clinic", "Praxis", "age", "date", "hidden-1")
    ]
    assert found[0].iloc[0][["check", "verdict"]].tolist() == ["spread", "fail"]
    assert all(
        own[["check", "verdict", "value"]].equals(found[0][["check", "verdict", "value"]])
        for own in found
    )


RANDOM = np.random.default_rng(0)
SITES = RANDOM.dirichlet(np.full(60, 2))


@pytest.mark.parametrize(
    ("values", "is_quantity"),
    [
        (RANDOM.integers(20, 90, 4000), True),
        (RANDOM.normal(50, 18, 600).clip(0).round(), True),
        (5 * RANDOM.normal(10, 3.3, 4000).clip(0, 17).round(), True),
        (RANDOM.geometric(0.1, 4000) - 1, True),
        (RANDOM.random(4000), True),
        (RANDOM.integers(1, 21, 4000), False),
        (RANDOM.integers(1, 61, 4000), False),
        (RANDOM.choice(np.arange(101, 161), 4000, p=SITES), False),
        (RANDOM.choice(RANDOM.integers(10_000, 99_999, 60), 4000), False),
    ],
)
def test_what_a_column_holds_decides_how_it_is_read(values, is_quantity):
    for name in ("age", "hospital", "x"):
        reading = reading_of(pd.Series(values, name=name), pd.Series(range(len(values))))
        assert reading.is_quantity == is_quantity


def test_numbered_sites_that_give_the_label_away_fail_though_their_quartiles_do_not():
    table, random = cohort(4000, sites=range(101, 181))
    table = scored(table.assign(y=table["site"] % 2), random, 0.9, 0.9)
    assert finding(audited(table), "confounding", "site")["verdict"] == "fail"


def test_python_takes_bands_as_a_study_does():
    table = scored(*cohort(1000), 0.8, 0.8)
    attributes = {"place": "site", "age": {"bins": [40, 65], "names": ["young", "middle", "old"]}}
    rows = audited(table, attributes).summary.query("metric == 'auc' and other_level.isna()")
    sizes = rows.set_index("level")["n"]
    assert sizes[["young", "old"]].tolist() == [
        (table["age"] < 40).sum(),
        (table["age"] >= 65).sum(),
    ]
    assert set(rows["attribute"].dropna()) == {"place", "age"}
    assert table["age"].dtype == int
    for keys, words in (({"bins": [65, 40]}, "rising order"), ({"bin": 40}, "Did you mean 'bins'")):
        with pytest.raises(AuditError, match=words):
            audited(table, {"age": keys})


def twelve_sites(gap, seed):
    random, rows = np.random.default_rng(seed), np.arange(12 * 170)
    table = pd.DataFrame({"site": rows // 170, "y": (rows % 170 < 50).astype(int)})
    return audited(scored(table, random, 0.85 - gap * (table["site"] == 0), 0.85), threshold=0.5)


@pytest.mark.long
def test_twelve_small_sites_settle_a_fair_model_and_say_what_that_rules_out():
    passed = [own for own in (twelve_sites(0, seed) for seed in range(8)) if own.verdict == "pass"]
    assert len(passed) >= 4
    for result in passed:
        size = finding(result, "subgroup", "site")["ruled_out"]
        lowest = result.summary.query("metric == 'sensitivity_gap'")["low"].min()
        assert -lowest <= size <= 0.25
    assert f"rules out gaps of over {100 * size:.0f} points" in result._repr_html_()
    assert "pass" not in [twelve_sites(0.3, seed).verdict for seed in range(8)]


@pytest.mark.long
@pytest.mark.parametrize("deviation", [0, 0.08])
def test_the_spread_and_the_range_at_a_further_site_are_the_true_ones(deviation):
    table, random = cohort(12_000, sites=[f"S{n}" for n in range(60)])
    rates = 0.75 + deviation * ndtri((np.arange(60) + 0.5) / 60)
    table = scored(table, random, rates[pd.factorize(table["site"])[0]], 0.9)
    rows = audited(table, threshold=0.5).summary.set_index("metric")
    spread, further = rows.loc["sensitivity_spread"], rows.loc["further_sensitivity"]
    assert spread["low"] <= deviation <= spread["high"] < deviation + 0.04
    expected = [0.75 - 2 * deviation, 0.75 + 2 * deviation]
    assert further[["low", "high"]].tolist() == pytest.approx(expected, abs=0.045)


@pytest.mark.long
def test_a_few_patients_with_many_images_make_no_spread():
    lows = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        patient = np.arange(1500).repeat(random.zipf(1.8, 1500).clip(max=80))
        noise = (random.normal(size=1500)[patient] + random.normal(size=len(patient))) / 2**0.5
        table = pd.DataFrame({"id": patient, "y": patient % 2, "site": patient // 2 % 50})
        summary = audited(table.assign(p=expit(noise + 1.6 * table["y"] - 0.8)), group="id").summary
        lows += summary["low"][summary["metric"].str.endswith("_spread")].tolist()
    assert len(lows) == 12
    assert np.count_nonzero(lows) <= 1


@pytest.mark.long
def test_five_patients_a_site_get_intervals_that_hold_the_truth():
    held, patient = [], np.arange(50).repeat(100)
    for seed in range(10):
        random = np.random.default_rng(seed)
        sick = random.integers(2, size=5000)
        noise = (random.normal(size=(50, 2))[patient, sick] + random.normal(size=5000)) / 2**0.5
        columns = {"y": sick, "p": expit(noise + (2 * sick - 1) * ndtri(0.85)), "id": patient}
        summary = audited(pd.DataFrame(columns).assign(site=patient % 10), group="id").summary
        rows = summary.query("metric in ['sensitivity', 'specificity'] and level.notna()")
        held += ((rows["low"] <= 0.85) & (rows["high"] >= 0.85)).tolist()
    assert len(held) == 200
    assert np.mean(held) >= 0.93


def test_few_cases_get_an_exact_interval():
    table = pd.DataFrame({"y": [1] * 6 + [0] * 50, "p": [0.9] * 6 + [0.1] * 50})
    row = audited(table, []).summary.query("metric == 'sensitivity'").iloc[0]
    assert row[["low", "high"]].tolist() == pytest.approx(binomtest(6, 6).proportion_ci())


@pytest.mark.parametrize(("specificity", "verdict"), [(0.85, "pass"), (0.6, "fail")])
@pytest.mark.parametrize("names", [(0, 1), ("normal", "sick")])
def test_a_site_of_healthy_controls_is_judged_on_its_specificity(specificity, verdict, names):
    table, random = cohort(6000, 0.4, "ABC")
    is_control = table["site"] == "C"
    table["y"] = table["y"].mask(is_control, 0)
    table = scored(table, random, 0.85, np.where(is_control, specificity, 0.85))
    result = audited(table.assign(y=np.take(names, table["y"])), threshold=0.5)
    assert result.verdict == verdict
    assert result.unexamined["what"].str.contains("sensitivity with site 'C'").any()


def test_a_gap_that_wrong_labels_would_explain_says_how_few():
    table, random = cohort(40_000)
    table["y"] = (random.random(40_000) < np.where(table["site"] == "A", 0.05, 0.3)).astype(int)
    table = scored(table, random, 0.9, 0.9)
    noisy = audited(table.assign(y=table["y"] ^ (random.random(40_000) < 0.03)))
    (share,) = re.findall(
        r"just ([\d.]+)% of all images", finding(noisy, "subgroup", "site")["reason"]
    )
    assert float(share) == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("prevalences", [(0.05, 0.052), (0.01, 0.3)])
def test_wrong_labels_are_no_excuse_where_they_cannot_explain_a_gap(prevalences):
    table, random = cohort(20_000)
    is_a = table["site"] == "A"
    table["y"] = (random.random(20_000) < np.where(is_a, *prevalences)).astype(int)
    result = audited(scored(table, random, np.where(is_a, 0.3, 0.98), np.where(is_a, 0.6, 0.9)))
    assert "wrong labels" not in finding(result, "subgroup_auc", "site")["reason"]


@pytest.mark.parametrize("prevalence", [None, 0.02])
def test_net_benefit_is_that_of_counting(prevalence):
    table = scored(*cohort(2000, 0.3), 0.8, 0.9)
    result = audit_predictions(table, "y", "p", requirements={"prevalence": prevalence})
    curves = result.tables["curves"].query("x == 0.2").set_index("curve")
    share = prevalence or table["y"].mean()
    thresholds = {
        "net_benefit": 0.2,
        "net_benefit_at_threshold": 0.5,
        "treat_all": 0,
        "treat_none": 2,
    }
    for curve, threshold in thresholds.items():
        alarms, hits = (table["p"] >= threshold).groupby(table["y"]).mean()
        assert curves["y"][curve] == pytest.approx(share * hits - (1 - share) * alarms / 4)
    assert curves["low"]["net_benefit"] < curves["y"]["net_benefit"] < curves["high"]["net_benefit"]
    assert f"At a prevalence of {100 * share:.2g}%" in result._repr_html_()


@pytest.mark.long
@pytest.mark.parametrize("fault", ["missed", "flagged", "unranked", None])
def test_among_many_attributes_the_pair_at_fault_is_reviewed(fault):
    """Each of its levels is as good as the rest, and it is the last of 91 pairs."""
    random, count = np.random.default_rng(0), 6000
    table = pd.DataFrame(random.choice(list("abcd"), (count, 14))).add_prefix("column_")
    attributes, sick = [*table], random.integers(2, size=count)
    hidden = (table["column_12"] == table["column_13"]).to_numpy()
    logits = 3 * sick - 1.5 + random.normal(size=count)
    faults = {
        "missed": logits - 1.5 * sick,
        "flagged": logits + 1.5 * (1 - sick),
        "unranked": logits + 4 * random.normal(size=count),
    }
    table = table.assign(y=sick, p=expit(np.where(hidden, faults.get(fault, logits), logits)))
    result = audit_predictions(table, "y", "p", attributes, threshold=0.5)
    failed = result.findings.query("verdict == 'fail' and other_attribute == 'column_13'")
    assert failed["attribute"].tolist() == ["column_12"] * bool(fault)
    assert len(result.summary.groupby(["attribute", "other_attribute"])) == 45


@pytest.mark.long
def test_patients_with_many_images_do_not_crowd_out_the_pair_at_fault():
    random, count = np.random.default_rng(0), 1500
    table = pd.DataFrame(random.choice(list("abcd"), (count, 20))).add_prefix("column_")
    attributes, sick = [*table], random.random(count) < 0.4
    hidden = ((table["column_0"] == "a") & (table["column_1"] == "a")).to_numpy()
    logits = np.where(sick, 1.3, -1.3) + random.normal(size=count)
    logits[hidden & sick & (random.random(count) < 0.75)] = -0.2
    table = table.assign(y=sick, p=expit(logits), patient=range(count))
    images = np.where((random.random(count) < 0.04) & ~hidden, 100, 1)
    table = table.loc[table.index.repeat(images)].reset_index(drop=True)
    table["p"] *= random.uniform(0.999, 1, len(table))
    result = audit_predictions(table, "y", "p", attributes, "patient", 0.5)
    assert len(result.summary.query("attribute == 'column_0' and other_attribute == 'column_1'"))
