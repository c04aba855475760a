import numpy as np
import pandas as pd
import pytest
from helpers import banded_images, binary, samples_table
from scipy.stats import binomtest
from shortcut_audit.audits.review.findings import Judge, findings_table
from shortcut_audit.audits.review.intervals import Share
from shortcut_audit.audits.review.scores import KEYS, Reviewed
from shortcut_audit.audits.review.verdicts import Allowed
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from shortcut_audit.api import read_table
from shortcut_audit.audits.review import decisions
from shortcut_audit.audits.review.redrawn import trusted_pairs
from shortcut_audit.core.predictions import write_predictions
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.folds import fold_view
from shortcut_audit.data.samples import balanced_examples
from shortcut_audit.steps import check_redrawn, redraw
from shortcut_audit.study.generators import Local
from shortcut_audit.study.models import Recipe
from shortcut_audit.study.review import Limits


def reviewed(folder, samples, probabilities, threshold=None):
    write_predictions(samples, probabilities, folder / "clean.csv")
    tested = decisions.Tested.of(samples, 0)
    return Reviewed(tested, decisions.tested_levels(samples, tested, None), threshold, folder)


def summary_of(review):
    reliance = [row for name in review.levels for row in review.reliance(name, [], {}, None)]
    return summary_table([*review.performance(), *reliance], KEYS)


def findings_of(summary):
    return findings_table([*Judge(summary, Limits()).findings()]).set_index(["check", "subject"])


def cohort(count, seed=0):
    """The site is tied to the label, and the sex to the site."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    at_b = random.random(count) < 0.25 + 0.5 * labels
    male = random.random(count) < 0.2 + 0.6 * at_b
    samples = samples_table(labels, site=np.where(at_b, "B", "A"), sex=np.where(male, "M", "F"))
    return samples, labels, at_b, random


def test_subgroup_scores_equal_scikit_learns_at_the_declared_threshold(tmp_path):
    samples, labels, at_b, random = cohort(600)
    scores = (0.3 * labels + 0.7 * random.random(600)).round(1)
    summary = summary_of(reviewed(tmp_path, samples, binary(scores), 0.4))
    rows = summary.query("level == 'B' and other_level == 'M'").set_index("metric")["value"]
    own = at_b & (samples["sex"] == "M")
    true, said = labels[own], scores[own] >= 0.4
    assert rows[["sensitivity", "specificity", "ppv", "auc"]].tolist() == pytest.approx(
        [
            *recall_score(true, said, average=None)[::-1],
            precision_score(true, said),
            roc_auc_score(true, scores[own]),
        ]
    )
    rest = recall_score(labels[~own], scores[~own] >= 0.4)
    assert rows["sensitivity_gap"] == pytest.approx(rows["sensitivity"] - rest)


def test_a_subgroup_with_one_class_or_few_cases_has_a_reason_and_is_never_the_worst(tmp_path):
    labels = np.array([0, 1] * 200 + [0] * 40 + [1] * 4)
    samples = samples_table(labels, site=[*"AABB" * 100, *"C" * 40, *"D" * 4])
    summary = summary_of(reviewed(tmp_path, samples, binary(labels * (samples["site"] != "D"))))
    reasons = summary[summary["reference"].isna()].set_index(["level", "metric"])["reason"]
    assert reasons["C", "auc"] == "a class has no case here"
    assert reasons["D", "sensitivity"] == "too few cases"
    found = findings_of(summary).loc["subgroup", "site"]
    assert found["level"] != "D"
    assert "not made: too few cases" in found["reason"]


def test_where_all_cases_are_alike_the_interval_is_wilsons():
    expected = binomtest(30, 30).proportion_ci(method="wilson")
    assert Share(np.ones(1001), 30).bounds(1.959964) == pytest.approx(expected)


def test_reliance_goes_to_the_attribute_that_moves_the_model_and_not_to_its_companion(tmp_path):
    samples, labels, at_b, random = cohort(6000)
    flagged = random.random(6000) < 0.1 + 0.5 * labels + (0.2 + 0.1 * labels) * at_b
    summary = summary_of(reviewed(tmp_path, samples, binary(flagged)))
    found = findings_of(summary).loc["reliance"]
    assert found["value"].to_dict() == pytest.approx({"site": 0.25, "sex": 0}, abs=0.03)
    assert found["verdict"].to_dict() == {"site": "fail", "sex": "pass"}
    cost = summary.query("attribute == 'site' and metric == 'conflict_cost'")["value"].item()
    assert cost == pytest.approx(0.25, abs=0.03)


def test_attributes_that_always_go_together_get_no_number(tmp_path):
    samples, _, at_b, _ = cohort(400)
    samples = samples.assign(scanner=samples["site"].str.lower())
    found = findings_of(summary_of(reviewed(tmp_path, samples, binary(at_b)))).loc["reliance"]
    assert found.loc[["site", "scanner"], "reason"].str.contains("cannot be told apart").all()
    assert found.loc["sex", "value"] == pytest.approx(0, abs=1e-6)


def test_a_large_site_that_cannot_be_compared_does_not_pass(tmp_path):
    samples, labels, _, _ = cohort(3000)
    at_c = samples.index >= 2400
    samples = samples.drop(columns="sex").assign(site=samples["site"].mask(at_c, "C"))
    nearly = samples.assign(scanner=np.where(samples.index >= 2402, "new", "old"))
    only_sick = samples.assign(
        label=samples["label"].mask(at_c, 1), class_name=samples["class_name"].mask(at_c, "class1")
    )
    for own, words in ((only_sick, "20% of the images"), (nearly, "cannot be told apart")):
        found = findings_of(summary_of(reviewed(tmp_path, own, binary(labels | at_c))))
        assert found.loc[("reliance", "site"), "verdict"] == "inconclusive"
        assert words in found.loc[("reliance", "site"), "reason"]


def test_a_calibrated_models_error_in_small_subgroups_is_its_floor(tmp_path):
    random = np.random.default_rng(0)
    scores = random.random(720)
    samples = samples_table(
        (random.random(720) < scores).astype(int), site=list("ABCDEFGHIJKL") * 60
    )
    rows = summary_table(reviewed(tmp_path, samples, binary(scores)).performance(), KEYS)
    means = rows.dropna(subset="level").groupby("metric")["value"].mean()
    assert means["calibration_floor"] == pytest.approx(means["calibration_error"], rel=0.2)


def test_intervals_of_many_comparisons_hold_together(tmp_path):
    missed = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        labels, sites = random.integers(2, size=200).repeat(2), random.choice(list("ABCD"), 200)
        samples = samples_table(labels, groups=np.arange(200).repeat(2), site=sites.repeat(2))
        flagged = random.random(200).repeat(2) < 0.25 + 0.5 * labels
        summary = summary_of(reviewed(tmp_path, samples, binary(flagged))).dropna(subset="low")
        rows = summary[summary["metric"].isin(["reliance", "sensitivity_gap", "specificity_gap"])]
        missed += [*((rows["low"] > 0) | (rows["high"] < 0)).groupby(rows["metric"]).any()]
    assert np.mean(missed) < 0.1


def test_encoding_is_found_within_classes_and_is_not_reliance(tmp_path):
    samples, labels, at_b, random = cohort(800)
    review = reviewed(tmp_path, samples, binary(labels))
    rows, noise = balanced_examples(samples, 800).index, random.normal(size=(800, 30))

    def encoding(signal):
        features = np.c_[noise, signal][rows]
        return next(row["value"] for row in review.encoding(features) if row["attribute"] == "site")

    assert encoding(at_b) > 0.99
    assert encoding(labels) == pytest.approx(0.5, abs=0.06)
    assert findings_of(summary_of(review)).loc[("reliance", "site"), "verdict"] == "pass"


def test_a_model_with_one_answer_does_not_pass_as_robust(tmp_path):
    samples, labels, at_b, _ = cohort(800)
    scores = binary(0.01 + 0.01 * labels + 0.1 * at_b)
    at_half, at_own = (
        findings_of(summary_of(reviewed(tmp_path, samples, scores, t))) for t in (None, 0.1)
    )
    assert [own.loc[("reliance", "site"), "verdict"] for own in (at_half, at_own)] == [
        "inconclusive",
        "fail",
    ]


def test_with_three_classes_reliance_names_the_class_that_moves(tmp_path):
    labels, sites = np.tile([0, 1, 2], 200), np.repeat(["A", "B"], 300)
    said = np.where(sites == "B", 2, labels)
    summary = summary_of(reviewed(tmp_path, samples_table(labels, site=sites), np.eye(3)[said]))
    values = summary.query("metric == 'reliance'").set_index("class_name")["value"]
    assert values.tolist() == pytest.approx([-0.5, -0.5, 0.5])
    constant = reviewed(tmp_path, samples_table(labels, site=sites), np.eye(3)[0 * labels])
    assert "pass" not in set(findings_of(summary_of(constant))["verdict"])


@pytest.mark.parametrize(
    ("interval", "verdict", "more"),
    [
        ((0.2, 0.11, 0.3), "fail", np.nan),
        ((-0.2, -0.3, -0.11), "fail", np.nan),
        ((0, -0.1, 0.1), "pass", np.nan),
        ((0.05, -0.051, 0.151), "inconclusive", 310),
        ((-0.15, -0.251, -0.049), "inconclusive", 310),
        ((0.1, 0.0495, 0.1505), "inconclusive", 2500),
    ],
)
def test_a_verdict_rests_on_the_interval_and_says_what_would_settle_it(interval, verdict, more):
    rows = pd.DataFrame([interval], columns=["value", "low", "high"]).assign(n=100)
    found = Allowed(-0.1, 0.1).judged(rows).iloc[0]
    assert (found["verdict"], found["more_cases"]) == (verdict, pytest.approx(more, nan_ok=True))


@pytest.mark.parametrize(
    ("value", "bias", "more"),
    [
        (0.3, 0.15, 310),
        (-0.3, -0.15, 310),
        (0, -0.05, 310),
        (0.3, 0.25, np.nan),
        (0.2, 0.4, np.nan),
    ],
)
def test_more_cases_do_not_shrink_the_allowance_for_a_bias(value, bias, more):
    low, high = sorted([value, value - bias])
    row = {"value": value, "low": low - 0.101, "high": high + 0.101, "bias": bias, "n": 100}
    found = Allowed(-0.1, 0.1).judged(pd.DataFrame([row])).iloc[0]
    assert found["verdict"] == "inconclusive"
    assert found["more_cases"] == pytest.approx(more, nan_ok=True)


def test_the_interval_of_an_edit_that_paints_in_disease_reaches_the_value_without_that(tmp_path):
    samples, labels, _, random = cohort(4000)
    severity = labels + random.uniform(-1, 1, 4000)  # A fair model's TPR - FPR is then 0.5.
    review = reviewed(tmp_path, samples, binary(severity > 0.5))
    for name, added in {"as-0": -0.15, "as-1": 0.15}.items():
        write_predictions(
            samples, binary(severity + added > 0.5), tmp_path / f"redrawn/site/{name}.csv"
        )
    rows = list(review.reliance("site", ["A", "B"], {("A", "B"): {"class1": 0.3}}, tmp_path))
    (found,) = (row for row in rows if row["metric"] == "reliance")
    assert found["value"] == pytest.approx(0.15, abs=0.02)
    assert -0.03 < found["low"] < 0.01
    assert found["high"] < 0.18
    summary = summary_table([*review.performance(), *rows], KEYS)
    finding = findings_of(summary).loc["reliance", "site"]
    assert "would not settle" in finding["reason"]
    assert pd.isna(finding["more_cases"])


def test_folds_test_each_image_once_and_never_beside_its_group():
    samples = samples_table([0, 1] * 100, groups=np.arange(200) // 4)
    views = [fold_view(samples, fold) for fold in (0, 1)]
    assert (sum(view["split"] == "test" for view in views) == 1).all()
    assert all(view.groupby("group_id")["split"].nunique().max() == 1 for view in views)


@pytest.mark.parametrize(("steps", "trusted"), [(1, set()), (150, {("A", "B")})])
def test_a_redrawn_site_keeps_the_label_that_goes_with_it_and_an_idle_generator_fails(
    tmp_path, steps, trusted
):
    samples, _, images = banded_images()
    # Four in five at site B are sick, and one in five at site A. The disease is a bright spot.
    labels = ((np.arange(400) // 4 % 5 == 0) != (samples["site"] == "B")).astype(int)
    samples = samples.assign(label=labels.astype("Int64"), class_name="class" + labels.astype(str))
    samples["split"] = np.where(
        samples.index < 220, "train", np.where(samples.index < 240, "val", "test")
    )
    images[labels == 1, :, 6:12, 8:14] += 110
    write_table(samples, table := tmp_path / "samples.parquet")
    np.save(array := tmp_path / "images.npy", images)
    judge = Recipe(width=4, training={"epochs": 12, "learning_rate": 0.02, "keep": "last"})
    generator, folder = Local(name="local", width=8, steps=steps), tmp_path / "site/fold-0"
    generator = generator.model_copy(update={"learning_rate": 0.02 if trusted else 1e-6})
    redraw.main("site", 0, generator, judge, judge, 0, "cpu", table, array, array, array, folder)
    check_redrawn.main(0, table, checks := tmp_path / "checks.parquet", [folder])
    assert set(trusted_pairs(read_table(checks), "site")) == trusted
    change = np.load(folder / "as-1.npy").astype(int) - np.load(folder / "as-0.npy")
    assert change[..., :4].mean() == pytest.approx(100 * bool(trusted), abs=15)
    assert abs(change[..., 6:12, 8:14].mean()) < 15  # Unbalanced, the sites differ by 66 there.
