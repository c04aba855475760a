"""The monitor, on streams whose changes are known."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit

from shortcut_audit.api import AuditError, monitor
from shortcut_audit.audits.monitor.alarms import Scan, chance_at
from shortcut_audit.audits.monitor.periods import periods_of
from shortcut_audit.audits.monitor.signals import input_signals, score_signals


def images(seed, count=1500, lift=0, prevalence=0.2, separation=2.5, women=0.5, age=60):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(count) < prevalence)
    columns = {"y": y, "p": expit(separation * (y - 0.5) + lift + random.normal(size=count))}
    columns["sex"] = np.where(random.random(count) < women, "F", "M")
    return pd.DataFrame(columns | {"age": random.normal(age, 10, count).round(1)})


HOME = images(0, 8000)


def stream(*changes):
    parts = (images(n, **own).assign(month=n) for n, own in enumerate(changes, start=1))
    return pd.concat(parts, ignore_index=True)


def watched(table, has_labels=False, home=HOME, **options):
    table = table if has_labels else table.drop(columns="y")
    return monitor(home, table, "y", "p", "month", 0.5, **options)


def test_an_unchanged_stream_has_no_alarm_and_only_its_labels_earn_a_pass():
    table = stream({}, {}, {}, {})
    blind, labelled = (watched(table, own, attributes=["sex", "age"]) for own in (False, True))
    assert not (blind.alarm or blind.tables["periods"]["alarm"].any())
    assert "No alarm in period 4." in repr(blind)
    assert (blind.verdict, labelled.verdict) == ("inconclusive", "pass")
    found = (table["p"] >= 0.5)[table["y"] == 1].groupby(table["month"]).mean()
    assert labelled.tables["periods"]["sensitivity"].tolist() == pytest.approx(found.tolist())


def test_a_drift_is_dated_named_and_given_the_threshold_that_undoes_it(tmp_path):
    result = watched(stream({}, {}, {"lift": -1}, {"lift": -1}))
    periods = result.tables["periods"]
    assert periods["alarm"].tolist() == [False, False, True, True]
    assert periods.iloc[-1][["since", "cause"]].tolist() == [3, "appearance"]
    assert periods["restoring_threshold"].iloc[-1] == pytest.approx(expit(-1), abs=0.04)
    assert "Alarm in period 4. Since period 3, there is a change in the images'" in repr(result)
    result.save(tmp_path / "page.html")
    assert "The last period has an alarm" in (tmp_path / "page.html").read_text()


def test_an_alarm_ends_with_its_change_and_a_later_period_never_alters_one():
    table = stream({}, {"lift": 1}, {"lift": 1}, {}, {}, {"women": 0.8})
    whole = watched(table, attributes="sex").tables["periods"]
    assert whole["alarm"].tolist() == [False, True, True, False, False, True]
    for last in (2, 4):
        part = watched(table.query("month <= @last"), attributes="sex").tables["periods"]
        pd.testing.assert_frame_equal(part, whole.head(last), check_dtype=False)


@pytest.mark.long
def test_a_drift_too_small_for_one_period_adds_up_and_a_tiny_one_never_matters():
    small = watched(stream(*[{"count": 150, "lift": 0.2}] * 16)).tables["periods"]["alarm"]
    assert not small.iloc[0]
    assert small.iloc[-1]
    table, home = stream({"count": 200_000, "lift": 0.04}), images(0, 200_000)
    assert [watched(table, home=home, least_change=own).alarm for own in (0.1, 0)] == [False, True]


@pytest.mark.long
@pytest.mark.parametrize(
    ("change", "cause", "words"),
    [
        ({"women": 0.7}, "patients", "images with sex"),
        ({"age": 66}, "patients", "The age is higher"),
        ({"prevalence": 0.45, "count": 5000}, "prevalence", "The s"),
    ],
)
def test_what_changed(change, cause, words):
    last = watched(stream({}, change), attributes=["sex", "age"]).tables["periods"].iloc[-1]
    assert last["cause"] == cause
    assert words in last["reason"]


def test_a_new_level_is_named_and_neither_an_identifier_nor_a_date_is_one():
    def noted(table, start):
        rows = start + np.arange(len(table))
        days = pd.Timestamp("2020") + pd.to_timedelta(rows // 20, "D")
        return table.assign(scanner="Old", accession=[f"n{own}" for own in rows], day=days)

    table, home = noted(stream({}, {}), 8000), noted(HOME, 0)
    table.loc[2900:, "scanner"], table.loc[:500, "scanner"] = "New", "OLD"
    result = watched(table, home=home, attributes=["scanner", "accession", "day"])
    periods = result.tables["periods"]
    assert periods["cause"].fillna("").tolist() == ["", "new level"]
    assert periods["reason"][1].endswith("from 0.0% to 6.7%: 'New'.")


@pytest.mark.long
def test_each_site_and_task_has_its_own_alarm_and_an_unknown_site_is_new():
    def doubled(table):
        return table.assign(z=table["y"], q=table["p"], site=np.resize([1, 2], len(table)))

    table = doubled(stream({}, {}))
    table.loc[(table["month"] == 2) & (table["site"] == 2), "q"] **= 3
    table.loc[2800:, "site"] = 3
    given = doubled(HOME), table, ["y", "z"], ["p", "q"], "month", 0.5
    periods = monitor(*given, site="site").tables["periods"].query("alarm")
    alarms = [[2, "2", "z"], [2, "3", "y"], [2, "3", "z"]]
    assert sorted(periods[["period", "site", "task"]].values.tolist()) == alarms
    assert periods.query("site == '3'")["cause"].str.contains("new level").all()


@pytest.mark.long
def test_the_worklists_late_labels_show_a_loss_that_the_scores_hide():
    table = stream({"count": 6000}, {})
    table["y"] = np.random.default_rng(0).permutation(table["y"])
    before = watched(table)
    listed = before.tables["worklist"].query("period == 1")["sample_id"].tolist()
    after = watched(table.assign(y=table["y"][listed]), has_labels=True)
    assert len(listed) < 2000
    assert (before.verdict, after.verdict, after.alarm) == ("inconclusive", "fail", False)
    assert after.tables["periods"]["is_measured"].tolist() == [True, False]


@pytest.mark.long
def test_labels_from_before_an_alarm_earn_no_pass_and_those_of_flagged_images_measure_nothing():
    table = stream({}, {}, {"lift": -1})
    assert watched(table.assign(y=table["y"].mask(table["month"] == 3)), True).verdict != "pass"
    result = watched(table.assign(y=table["y"].where(table["p"] >= 0.5)), True)
    assert not result.tables["periods"]["is_measured"].any()


@pytest.mark.long
def test_a_standing_alarm_hides_no_later_collapse():
    table = stream({"age": 70}, {"age": 70}, {"age": 70, "lift": -3})
    table["y"] = table["y"].where(table["month"] == 1)
    early, late = (watched(table.query(f"month <= {n}"), True, attributes="age") for n in (2, 3))
    assert (early.verdict, early.alarm) == ("pass", True)
    assert "rests on the labels of the site in period 1" in repr(early)
    assert late.verdict != "pass"
    assert late.tables["periods"]["since"].tolist() == [1, 1, 3]


@pytest.mark.long
@pytest.mark.parametrize("counts", [[200], [28] * 11])
def test_earlier_labels_do_not_drown_a_loss_in_small_periods(counts):
    table = stream({"count": 6000}, *({"count": count} for count in counts))
    table.loc[6000:, "y"] = np.random.default_rng(0).permutation(table["y"][6000:])
    assert watched(table, has_labels=True).verdict != "pass"


@pytest.mark.long
def test_a_few_missing_labels_do_no_harm_unless_they_are_the_misses():
    table = stream({"count": 4000, "prevalence": 0.1, "lift": 0.01})
    is_missed = (table["y"] == 1) & (table["p"] < 0.5)
    lots = np.random.default_rng(0).permutation(is_missed)
    results = (watched(table.assign(y=table["y"].mask(own)), True) for own in (lots, is_missed))
    assert [own.tables["periods"]["is_measured"][0] for own in results] == [True, False]


@pytest.mark.long
def test_a_site_that_lags_keeps_its_alarm_and_each_task_has_its_own_labels():
    def doubled(table, site):
        return table.assign(z=table["y"], q=table["p"], site=site)

    table = stream({}, {"lift": -1.5}, {})
    table = doubled(table, np.where(table["month"] == 2, "B", "A"))
    table["z"] = table["z"].where(table["month"] == 1)
    home = doubled(HOME, np.resize(["A", "B"], len(HOME)))
    result = monitor(home, table, ["y", "z"], ["p", "q"], "month", 0.5, site="site")
    assert result.alarm
    assert "sent nothing since" in repr(result)
    titles = result.findings.query("check == 'forecast' and task == 'z'")["title"]
    assert "What to expect at site A in period 1" in titles.tolist()


def test_many_rare_levels_are_not_new_and_a_selectively_labelled_reference_is_refused():
    random, table, home = np.random.default_rng(0), stream({}, {}, {}), HOME.head(1000)
    table, home = (
        own.assign(by=[f"dr {n}" for n in random.integers(300, size=len(own))])
        for own in (table, home)
    )
    assert not watched(table, home=home, attributes="by").tables["periods"]["alarm"].any()
    with pytest.raises(AuditError, match="labelled images score unlike"):
        watched(table, home=HOME.assign(y=HOME["y"].where(HOME["p"] > 0.2)))


@pytest.mark.long
def test_unchanged_streams_of_returning_patients_seldom_raise_any_alarm():
    random, alarms = np.random.default_rng(0), []
    chances = 0.05 * np.r_[0, chance_at(np.arange(1, 31))]
    for _ in range(100):
        # The reference is small, and the stream sees the same 300 patients again and again.
        patients = np.r_[np.arange(1200) // 4, 300 + random.integers(300, size=9000)]
        periods = np.r_[np.zeros(1200, int), np.arange(9000) // 300 + 1]
        scores = expit(random.normal(size=600)[patients] + 0.3 * random.normal(size=len(periods)))
        inputs = pd.DataFrame({"rare": (random.random(600) < 0.02)[patients]})
        signals = score_signals(scores, 0.85, periods == 0)
        signals += input_signals(inputs, patients, periods == 0)
        scans = (Scan(signals, periods, own, 0) for own in (patients, np.arange(len(periods))))
        alarms.append([any(alarm for _, alarm in own.alarms(chances)) for own in scans])
    by_patient, by_image = np.mean(alarms, axis=0)
    assert by_patient <= 0.05 < 0.2 < by_image


def test_images_show_a_change_that_the_scores_do_not(tmp_path):
    random = np.random.default_rng(0)
    table = pd.concat([images(0, 300).assign(month=0), stream(*[{"count": 100}] * 3)])
    table["file"] = [f"{tmp_path}/{row}.png" for row in range(len(table))]
    for file, month in table[["file", "month"]].values:
        side, level = 32 + 8 * (month == 3), random.normal(100 + 25 * (month == 2), 15)
        Image.fromarray(np.uint8(level + random.normal(0, 5, (side, side)))).save(file)
    result = watched(table.query("month > 0"), home=table.query("month == 0"), images="file")
    first, second, third = result.tables["periods"][["cause", "reason"]].fillna("").values
    assert (first[0], second[0]) == ("", "appearance")
    assert "brightness is higher" in second[1]
    assert "files" in third[0]


@pytest.mark.parametrize(
    "names",
    [
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["2023-W52", "2024-W9", "2024-W10"],
        ["31/12/2023", "13/01/2024", "01/02/2024"],
        [9, 10, 11],
        list(pd.period_range("2023-12", periods=3, freq="M")),
        list(pd.date_range("2023-12-01", periods=3, freq="MS")),
    ],
)
def test_periods_keep_their_names_and_find_their_order(names):
    assert list(periods_of(pd.Series(names[::-1] * 2), None).categories) == names


def test_dates_are_joined():
    days = pd.Series(["2024-02-01 08:30", "2024-01-31 23:00", "2024-01-01 00:10"])
    assert list(periods_of(days, "month")) == ["2024-02", "2024-01", "2024-01"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"month": ["March", "April"]}, "order of periods"),
        ({"month": ["Q4 2023", "Q1 2024"]}, "with the year first"),
        ({"month": [1, None]}, "rows have no time"),
        ({"month": range(1500)}, "1,500 periods"),
        ({"p": [0.1, np.nan]}, "`stream`: .*there is no score"),
        ({"y": ["yes", None]}, "`stream`: Its 'y' has 'yes'"),
    ],
)
def test_bad_streams(changes, message):
    table = stream({}).assign(
        **{k: np.resize(np.array(v, object), 1500) for k, v in changes.items()}
    )
    with pytest.raises(AuditError, match=message):
        watched(table.infer_objects(), has_labels=True)


@pytest.mark.long
def test_a_tiny_period_and_three_classes_get_their_rows(tmp_path):
    def classes(seed, count, lift=0):
        y = np.arange(count) % 3
        odds = np.exp(2 * np.eye(3)[y] + lift + np.random.default_rng(seed).normal(size=(count, 3)))
        return pd.DataFrame(odds / odds.sum(1, keepdims=True), columns=[*"abc"]).assign(
            y=np.take([*"abc"], y)
        )

    table = pd.concat([classes(1, 900, [1.5, 0, 0]).assign(t=1), classes(2, 5).assign(t=2)])
    result = monitor(classes(0, 3000), table, "y", [*"abc"], "t")
    periods = result.tables["periods"]
    assert (len(periods), periods["alarm"][0]) == (6, True)
    assert periods["sensitivity"].isna().tolist() == [False] * 3 + [True] * 3
    result.save(tmp_path / "page.html")


@pytest.mark.long
def test_it_needs_no_torch():
    code = (
        "import sys, pandas as pd; from shortcut_audit.api import monitor\n"
        "table = pd.DataFrame({'y': [0, 1] * 50, 'p': [n / 100 for n in range(100)], 't': 1})\n"
        "monitor(table, table, 'y', 'p', 't')._repr_html_(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_real_software_update_is_caught_in_its_first_period(real_data):
    folder = real_data / "site-predictions"
    old, new = (pd.read_csv(folder / f"breast-{name}.csv.gz") for name in ("A", "A-updated"))
    old, new = (own.assign(part=pd.factorize(own["id"])[0] % 13) for own in (old, new))
    table = pd.concat([old.query("9 <= part < 12"), new.query("part == 12")])
    given = old.query("part < 9"), table.drop(columns="malignant"), "malignant", "pred1", "part"
    periods = monitor(*given, 0.15, "id").tables["periods"]
    assert periods["cause"].fillna("").tolist() == ["", "", "", "appearance"]
