"""Rates, thresholds, the gate and the monitor count the units that decisions are made for."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from worlds import PLAIN, network, reads_the_dot, world

from shortcut_audit.api import (
    AuditError,
    audit,
    audit_predictions,
    compare_predictions,
    estimate_performance,
    monitor,
    repair,
    repair_predictions,
)


def overall(result, metric):
    return result.summary.query("metric == @metric and attribute.isna()").iloc[0]


def exams(count=1500, seed=0, lift=0):
    """Each exam has four images, and its disease shows in two of them."""
    random = np.random.default_rng(seed)
    exam = np.arange(4 * count) // 4
    y = (random.random(count) < 0.3)[exam] & (np.arange(4 * count) % 4 < 2)
    site = np.where(exam % 3 == 0, "B", "A")
    p = expit(3.5 * y - 2.5 + lift * (site == "B") + random.normal(size=len(y)))
    columns = {"exam": exam + seed * count, "patient": (exam + seed * count) // 2, "site": site}
    return pd.DataFrame(columns | {"y": y, "p": p, "view": ["CC", "MLO"] * 2 * count})


def collapsed(table):
    rules = {"patient": "first", "site": "first", "y": "max", "p": "max"}
    return table.groupby("exam", as_index=False).agg(rules)


BY_EXAM = {"unit": "exam", "aggregate": "max"}


@pytest.mark.parametrize("aggregate", ["max", "mean", "median", "min"])
def test_rates_by_woman_equal_a_recount_of_real_scores(real_data, aggregate):
    table = pd.read_csv(real_data / "site-predictions/breast-A.csv.gz").sample(
        frac=1, random_state=0
    )
    women = table.groupby("id").agg({"malignant": "max", "pred1": aggregate})
    threshold, sick = women["pred1"].quantile(0.8), women["malignant"].astype(bool)
    result = audit_predictions(
        table, "malignant", "pred1", threshold=threshold, unit="id", aggregate=aggregate
    )
    flagged = women["pred1"] >= threshold
    recount = [flagged[sick].mean(), 1 - flagged[~sick].mean(), roc_auc_score(sick, women["pred1"])]
    found = [overall(result, metric) for metric in ("sensitivity", "specificity", "auc")]
    assert [own["value"] for own in found] == pytest.approx(recount)
    assert [own["n"] for own in found] == [sick.sum(), (~sick).sum(), 3221]
    assert len(result.tables["cases"]) == 3221


def test_a_review_by_unit_is_that_of_the_table_of_units():
    table = exams(lift=1)
    given = "y", "p", ["site"], "patient"
    result, expected = (
        audit_predictions(table, *given, **BY_EXAM),
        audit_predictions(collapsed(table), *given),
    )
    pd.testing.assert_frame_equal(result.summary, expected.summary)
    conflicts = collapsed(table)["y"].sum()
    assert (
        f"differ within {conflicts} units"
        in result.findings.query("check == 'units'")["reason"].item()
    )


def test_an_attribute_that_differs_within_a_unit_has_no_level_of_one_image():
    result = audit_predictions(exams(200), "y", "p", ["view"], **BY_EXAM)
    assert set(result.tables["cases"]["view"]) == {"(several)"}


@pytest.mark.long
def test_the_gate_the_estimate_the_monitor_and_new_thresholds_count_units():
    home, later = exams(lift=1.5), exams(seed=1).assign(month=lambda own: own["exam"] % 2)
    short, new = collapsed(home), collapsed(later).assign(month=lambda own: own["exam"] % 2)

    def results(home, later, **unit):
        both = home.assign(old=home["p"] ** 2)
        watched = monitor(home, later, "y", "p", "month", 0.5, "patient", **unit)
        return [
            compare_predictions(both, "y", "p", "old", ["site"], "patient", 0.5, **unit).summary,
            estimate_performance(home, later, "y", "p", 0.5, 0.3, group="patient", **unit).summary,
            watched.tables["periods"],
            repair_predictions(home, "y", "p", ["site"], "patient", 0.5, **unit).tables["repair"],
        ]

    for found, expected in zip(results(home, later, **BY_EXAM), results(short, new), strict=True):
        pd.testing.assert_frame_equal(found, expected, atol=0.02)


def test_a_name_that_patients_share_is_refused_until_the_patient_is_part_of_it():
    table = exams(200).assign(side=["L", "L", "R", "R"] * 200)
    with pytest.raises(AuditError, match="'L', 'R' has images of several groups"):
        audit_predictions(table, "y", "p", group="exam", unit="side", aggregate="mean")
    result = audit_predictions(
        table, "y", "p", group="exam", unit=["exam", "side"], aggregate="mean"
    )
    assert len(result.tables["cases"]) == 400
    with pytest.raises(AuditError, match="`unit` and `aggregate` go together"):
        audit_predictions(table, "y", "p", unit="exam")


def test_among_many_classes_a_finding_outweighs_health_and_two_findings_are_refused():
    classes, random = ["cyst", "normal", "tumour"], np.random.default_rng(0)
    labels = np.repeat(np.arange(300) % 3, 2)
    table = pd.DataFrame(random.dirichlet([1, 1, 1], 600) + np.eye(3)[labels], columns=classes) / 2
    table = table.assign(y=np.take(classes, labels), exam=np.arange(600) // 2)
    table.loc[0, "y"] = "normal"
    cases = audit_predictions(table, "y", classes, **BY_EXAM).tables["cases"]
    assert cases["class_name"].tolist() == classes * 100
    assert cases.filter(regex="^p_").sum(axis=1).tolist() == pytest.approx([1] * 300)
    table.loc[0, "y"] = "tumour"
    with pytest.raises(AuditError, match="unit '0' have different classes"):
        audit_predictions(table, "y", classes, **BY_EXAM)


def test_an_edit_goes_to_all_images_of_a_unit_and_counts_once(tmp_path):
    known = world(400, (0, 0))
    options = PLAIN | {
        "markers": [{"position": [0.17, 0.14]}],
        "edited_images": 200,
        "heat_maps": 75,
    }
    options |= {"unit": known.groups, "aggregate": "min", "threshold": 0.5, "stop_early": False}
    result = audit(reads_the_dot, known.images, known.labels, **options)
    plain = (
        reads_the_dot(torch.tensor(known.images[:, None] / 255)).sigmoid().view(-1, 2).amin(dim=1)
    )
    assert result.tables["cases"]["score"].tolist() == pytest.approx(plain.tolist(), abs=1e-5)
    marked = expit(plain.logit().numpy() + 4) >= 0.5
    flipped = result.summary.query("metric == 'flipped'").iloc[0]
    assert (flipped["n"], flipped["value"]) == (
        200,
        pytest.approx((marked != (plain.numpy() >= 0.5)).mean()),
    )
    result.save(tmp_path / "report.html"), result.save_cases(tmp_path / "cases.html")
    assert (tmp_path / "cases.html").read_text().count("Another image of this unit") == 200


def test_a_repaired_network_gets_the_threshold_for_its_units():
    known = world(2400, (0.1, 0.7))
    order = np.lexsort([known.cued, known.labels])
    images, labels, cued = (own[order] for own in (known.images, known.labels, known.cued))
    unit, site = np.arange(2400) // 4, pd.DataFrame({"site": cued})
    options = PLAIN | {"unit": unit, "aggregate": "max", "threshold": 0.9, "discovery": False}
    fixed = repair(network(), images, labels, site, remove="site", **options)

    def flagged(model, threshold):
        scores = model(torch.tensor(images[:, None] / 255).float()).softmax(dim=1)[:, 1].detach()
        decisions = pd.Series(scores.view(-1, 4).amax(dim=1) >= threshold)
        return decisions.groupby([labels[::4], cued[::4]]).mean().mean()

    assert fixed.recommended
    assert flagged(fixed.model, fixed.threshold) == pytest.approx(flagged(network(), 0.9), abs=0.08)
    assert fixed.tables["comparison"]["n"].max() == len(fixed.tables["cases"]) == 300


def test_the_maximum_is_that_of_the_finding_wherever_its_name_sorts():
    table = exams()
    table = table.assign(name=np.where(table["y"], "cancer", "normal"), p_cancer=table["p"])
    table["p_normal"] = 1 - table["p"]
    result = audit_predictions(table, "name", ["p_cancer", "p_normal"], threshold=0.5, **BY_EXAM)
    cases, expected = result.tables["cases"], collapsed(table)
    assert (cases["predicted"] == "cancer").tolist() == (expected["p"] > 0.5).tolist()
    assert (cases["class_name"] == "cancer").tolist() == expected["y"].tolist()


@pytest.mark.parametrize("aggregate", ["max", "mean"])
def test_two_names_that_do_not_show_the_finding_are_refused(aggregate):
    table = exams().assign(name=lambda own: np.where(own["y"], "cancer", "clear"))
    with pytest.raises(AuditError, match=r"unclear whether the max|neither of which is named"):
        audit_predictions(
            table.assign(q=1 - table["p"]), "name", "q", unit="exam", aggregate=aggregate
        )


def test_a_blank_in_a_unit_is_refused():
    table = exams().assign(view=lambda own: own["view"].mask(own.index < 3))
    with pytest.raises(AuditError, match="blank for 3 images"):
        audit_predictions(table, "y", "p", unit=["exam", "view"], aggregate="max")
