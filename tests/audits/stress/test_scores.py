import numpy as np
import pytest
from helpers import binary, samples_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score, roc_curve

from shortcut_audit.audits.stress.forecasts import calibration, changes
from shortcut_audit.audits.stress.scores import Outputs, Resampling, Scorer, frozen_thresholds
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.summaries import estimate


def scorer_of(samples, source, validation, draws=1, seed=0):
    resampling = Resampling(Bootstrap(samples["group_id"], seed, draws), samples.index)
    return Scorer.of(resampling, source, validation, 0.1)


def plainly(labels, probabilities, weights, thresholds):
    """Each score as scikit-learn or its definition gives it."""
    classes, chosen = probabilities.shape[1], probabilities.argmax(axis=1)
    each = []
    for c in [1] if classes == 2 else range(classes):
        own, scores = labels == c, probabilities[:, c]
        false, true, _ = roc_curve(own, scores, sample_weight=weights)
        each.append(
            {
                "auc": roc_auc_score(own, scores, sample_weight=weights),
                "tpr_at_fpr": np.interp(0.1, false.round(12), true),
                "tpr": np.average(scores > thresholds[c], weights=weights * own),
                "fpr": np.average(scores > thresholds[c], weights=weights * ~own),
                "recall": np.average(chosen == c, weights=weights * own),
                "specificity": np.average(chosen != c, weights=weights * ~own),
            }
        )
    confidence = probabilities.max(axis=1)
    gaps = weights * ((chosen == labels) - confidence) / weights.sum()
    return {name: np.mean([own[name] for own in each]) for name in each[0]} | {
        "accuracy": accuracy_score(labels, chosen, sample_weight=weights),
        "balanced_accuracy": balanced_accuracy_score(labels, chosen, sample_weight=weights),
        "calibration_error": np.abs(np.histogram(confidence, 10, (0, 1), weights=gaps)[0]).sum(),
    }


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_the_target_is_scored_as_if_it_had_the_class_mix_of_the_source(seed, classes):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(100) % classes, np.minimum(np.arange(140) % 5, classes - 1)]
    # Few distinct rows, so that scores tie.
    probabilities = softmax(random.normal(size=(25, classes)), axis=1)[
        random.integers(25, size=240)
    ]
    samples = samples_table(labels, groups=random.integers(120, size=240))
    source, target = (
        Outputs(samples[:100], probabilities[:100]),
        Outputs(samples[100:], probabilities[100:]),
    )
    scorer = scorer_of(samples, source, source, seed=seed)
    scores = scorer.scores(target)
    for replicate, counts in enumerate(next(scorer.resampling.bootstrap.weights(np.arange(240)))):
        here, there = (
            np.bincount(labels[part], counts[part]) for part in (np.s_[:100], np.s_[100:])
        )
        weights = counts[100:] * (here / there)[labels[100:]]
        expected = plainly(labels[100:], probabilities[100:], weights, scorer.thresholds)
        if replicate:
            del expected["calibration_error"]  # Its resamples are moved onto its value.
        assert {name: scores[name][replicate] for name in expected} == pytest.approx(expected)


def test_the_frozen_threshold_sees_a_drift_that_auc_hides():
    samples, scores = samples_table([0] * 50 + [1] * 50), np.arange(100) / 200
    source = Outputs(samples, binary(scores))
    scorer = scorer_of(samples, source, source)
    drifted = Outputs(samples, binary(scores + 0.0501))
    got = {k: v[0] for k, v in changes(scorer.scores(drifted), scorer.scores(source)).items()}
    assert scorer.scores(source)["fpr"][0] == pytest.approx(0.1)
    assert (got["auc_change"], got["tpr_at_fpr_change"]) == (0, 0)
    assert got["fpr_change"] == pytest.approx(11 / 50)
    assert scorer.flipped(source, drifted)[0] == pytest.approx(11 / 100)


def test_ties_never_push_the_threshold_past_its_rate():
    tied = Outputs(samples_table([0] * 10), binary([0.2] * 7 + [0.9] * 3))
    assert frozen_thresholds(tied, 0.1)[1] == 0.9


def test_thinning_a_class_equals_dropping_its_images():
    samples = samples_table([0] * 20 + [1] * 20)
    outputs = Outputs(samples, binary(np.r_[np.linspace(0, 0.8, 20), [0.3, 0.7] * 10]))
    thinned = scorer_of(samples, outputs, outputs).thinned(np.array([1, 0.5])).scores(outputs)
    fewer = Outputs(samples[:30], outputs.probabilities[:30])
    for name, dropped in scorer_of(samples, fewer, outputs).scores(fewer).items():
        assert thinned[name][0] == pytest.approx(dropped[0])


def test_a_target_without_positives_has_a_false_positive_rate_and_little_else():
    samples = samples_table([0, 1] * 20 + [0] * 10)
    source, target = (
        Outputs(samples[:40], binary([0.2, 0.8] * 20)),
        Outputs(samples[40:], binary([0.1, 0.9] * 5)),
    )
    scores = scorer_of(samples, source, source).scores(target)
    assert {k: v[0] for k, v in scores.items() if not np.isnan(v[0])} == pytest.approx(
        {"fpr": 0.5, "specificity": 0.5}
    )


def test_without_validation_negatives_nothing_is_said_of_the_threshold():
    samples = samples_table([0, 1] * 20)
    source = Outputs(samples, binary([0.2, 0.8] * 20))
    scorer = scorer_of(samples, source, Outputs(samples[1:2], binary([0.8])))
    assert np.isnan([scorer.scores(source)["fpr"][0], scorer.flipped(source, source)[0]]).all()


def test_confidence_gives_the_true_scores_of_a_model_that_calibration_can_mend():
    random = np.random.default_rng(0)
    odds = random.normal(0, np.repeat([2.5, 1], 20_000))
    samples = samples_table((random.random(40_000) < expit(odds)).astype(int))
    overconfident = binary(expit(3 * odds + 1))
    source, target = (
        Outputs(samples[part], overconfident[part]) for part in (np.s_[:20_000], np.s_[20_000:])
    )
    scorer, blind = (
        scorer_of(samples, source, source),
        Outputs(target.samples.assign(label=None), target.probabilities),
    )
    real = scorer.scores(target)
    assert scorer.scores(source)["auc"][0] - real["auc"][0] > 0.1
    for name, expected in scorer.expected(blind, calibration(source)(blind.probabilities)).items():
        assert expected[0] == pytest.approx(real[name][0], abs=0.015)


def simulated(random, patients):
    """Two images a patient: a source, its counterfactuals, and a target of other patients."""
    groups = np.arange(2 * patients).repeat(2)
    labels = (random.random(2 * patients) < np.repeat([0.35, 0.5], patients))[groups].astype(int)
    signal = (
        1.3 * labels
        + 0.8 * random.normal(size=2 * patients)[groups]
        + 0.6 * random.normal(size=len(groups))
    )
    before, after = (
        expit(3 * signal - 1),
        expit(3 * (0.7 * signal + 0.5 * random.normal(size=len(groups))) + 1),
    )
    samples, here = samples_table(labels, groups=groups), groups < patients
    return samples, *(
        Outputs(samples[m], binary(p[m]))
        for m, p in ((here, before), (here, after), (~here, after))
    )


@pytest.mark.long
def test_intervals_cover_the_truth_about_95_times_in_100():
    random = np.random.default_rng(0)
    whole = simulated(random, 60_000)
    validation = Outputs(whole[1].samples[:500], whole[1].probabilities[:500])

    def forecasts(samples, source, made, target, draws, seed):
        scorer = scorer_of(samples, source, validation, draws, seed)
        before = scorer.scores(source)
        tests = {
            "source": before,
            "forecast": changes(scorer.scores(made), before),
            "real": changes(scorer.scores(target), before),
        }
        return {(test, k): v for test, own in tests.items() for k, v in own.items()}

    truth = forecasts(*whole, 0, 0)
    covered = {key: [] for key in truth}
    for seed in range(300):
        for key, replicates in forecasts(*simulated(random, 150), 200, seed).items():
            row = estimate("", replicates, 0, "")
            covered[key].append(row["low"] <= truth[key][0] <= row["high"])
    shares = {key: np.mean(own) for key, own in covered.items()}
    assert 0.93 <= np.mean(list(shares.values())) <= 0.96
    assert min(shares.values()) >= 0.9, shares
