import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, scored
from sklearn.metrics import roc_auc_score

from shortcut_audit.api import AuditError, compare_predictions
from shortcut_audit.study.schema import Study


def two_models(count=4000, loss=0, seed=0):
    """Their mistakes are independent. The new one loses sensitivity at site C."""
    table, random = cohort(count, sites="ABCD", seed=seed)
    table["old"] = scored(table, random, 0.85, 0.85)["p"]
    table["new"] = scored(table, random, 0.85 - loss * (table["site"] == "C"), 0.85)["p"]
    return table


def compared(table, **options):
    return compare_predictions(table, "y", "new", "old", "site", **{"threshold": 0.5} | options)


def row(result, metric, level=None):
    rows = result.summary.query("metric == @metric")
    return rows[rows["level"].fillna("") == (level or "")].iloc[0]


def test_a_loss_at_one_site_fails_and_is_named(tmp_path):
    result = compared(two_models(loss=0.2))
    (finding,) = result.findings.itertuples()
    assert (finding.check, finding.model, finding.verdict) == ("regression", "new", "fail")
    assert (finding.metric, finding.level) == ("sensitivity", "C")
    assert finding.low < -0.2 < finding.high < 0
    result.save(tmp_path / "report.html")
    assert "site C" in (tmp_path / "report.html").read_text()


def test_an_equal_or_better_model_passes_and_few_images_settle_nothing():
    assert compared(two_models()).verdict == "pass"
    assert compared(two_models(loss=-0.1)).verdict == "pass"
    assert compared(two_models(120)).verdict == "inconclusive"


def test_the_differences_are_those_of_scikit_learn_and_of_counting():
    table = two_models(1000, 0.1)
    result = compared(table, old_threshold=0.4)
    areas = [roc_auc_score(table["y"], table[name]) for name in ("new", "old")]
    assert row(result, "auc")["value"] == pytest.approx(areas[0] - areas[1])
    sick = table.query("y == 1 and site == 'C'")
    rates = [(sick["new"] >= 0.5).mean(), (sick["old"] >= 0.4).mean()]
    found = row(result, "sensitivity", "C")
    assert found[["model_value", "baseline_value"]].tolist() == pytest.approx(rates)
    assert {"sensitivity_gap", "difference", "ppv"} <= set(result.summary["metric"])


def test_the_intervals_are_paired_and_count_patients():
    table = two_models(2000)
    table["new"] = table["old"].mask(np.arange(2000) % 20 == 0, 1 - table["old"])
    sick = table.query("y == 1")
    changes = 1 * (sick["new"] >= 0.5) - (sick["old"] >= 0.5)
    error = row(compared(table), "sensitivity")["standard_error"]
    assert error == pytest.approx(changes.sem(), rel=0.1)

    copies = pd.concat([table.assign(patient=table.index)] * 4)
    grouped = row(compared(copies, group="patient"), "sensitivity")["standard_error"]
    assert grouped == pytest.approx(error, rel=0.1)


def test_the_cases_are_those_that_only_one_model_gets_right():
    table = two_models(300).set_axis(["same"] * 300)
    cases = compared(table).tables["cases"]
    new, old = ((table[name] >= 0.5) == table["y"] for name in ("new", "old"))
    for name, only in {"new": new & ~old, "old": old & ~new}.items():
        assert cases[cases["right"] == name]["sample_id"].tolist() == np.flatnonzero(only).tolist()


def test_a_sure_but_negligible_loss_passes_and_a_model_equals_itself():
    table = two_models(20_000)
    table["new"] = table["old"].mask(np.arange(20_000) % 100 == 0, 0.3)
    result = compared(table)
    assert row(result, "sensitivity")["high"] < 0
    assert result.verdict == "pass"
    same = compared(two_models(1000).assign(new=lambda table: table["old"]))
    assert same.verdict == "pass"
    assert same.tables["cases"].empty


def test_each_task_and_each_class_is_gated(tmp_path):
    table = two_models(2000, 0.3).assign(z=lambda table: table["y"], kept=lambda t: t["old"])
    result = compare_predictions(table, ["z", "y"], ["kept", "new"], ["old", "kept"], "site")
    assert result.findings.set_index("task")["verdict"].to_dict() == {"y": "fail", "z": "pass"}
    result.save(tmp_path / "tasks.html")

    labels = np.arange(900) % 3
    decided = {"old": labels, "new": np.where((labels == 2) & (np.arange(900) % 4 == 0), 1, labels)}
    columns = {f"{n}{k}": 0.1 + 0.7 * (d == k) for n, d in decided.items() for k in range(3)}
    scores = ([f"{name}{k}" for k in range(3)] for name in ("new", "old"))
    result = compare_predictions(pd.DataFrame(columns | {"y": labels}), "y", *scores)
    assert result.findings.iloc[0][["verdict", "class_name"]].tolist() == ["fail", "2"]
    result.save(tmp_path / "classes.html")


def test_a_level_with_too_few_positives_to_gate_is_listed_as_not_examined():
    table = two_models()
    table = table.drop(table.query("site == 'D' and y == 1").index[4:])
    assert compared(table).unexamined["what"].str.contains("with site D").sum() == 1


def test_a_missing_score_is_refused():
    table = two_models(100)
    table.loc[3, "old"] = np.nan
    with pytest.raises(AuditError, match="'old'"):
        compared(table)


STUDY = {"name": "s", "dataset": {"format": "phantom"}, "models": [{"name": "a"}, {"name": "b"}]}


@pytest.mark.parametrize("written", [[["a", "b"]], ["a", "b"], {"pairs": [["a", "b"]]}])
def test_a_study_that_names_a_pair_compares_it_whatever_its_audits(written):
    study = Study(**STUDY, compare=written, audits=["shortcut"])
    assert study.planned_audits == ["review", "compare", "shortcut"]
    assert Study(**study.model_dump()).audit("compare").settings.pairs == [("a", "b")]


@pytest.mark.parametrize(
    ("written", "words"),
    [([["a", "bb"]], "Did you mean 'b'"), ([["a", "a"]], "must differ"), ("a", "two models")],
)
def test_a_wrong_pair_is_refused(written, words):
    with pytest.raises(ValueError, match=words):
        Study(**STUDY, compare=written)
