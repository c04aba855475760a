import numpy as np
import pytest
from helpers import binary
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import auc, column_aucs, decisions, kendall, midranks, pearson
from shortcut_audit.core.summaries import estimate


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_every_replicate_equals_scikit_learn_on_that_resample(seed, classes):
    random = np.random.default_rng(seed)
    rows = np.arange(120)
    labels = rows % classes
    tied = random.integers(1, 5, (120, classes))
    probabilities = tied / tied.sum(axis=1, keepdims=True)
    bootstrap = Bootstrap(random.integers(40, size=120), seed, draws=1)
    scores = probabilities[:, 1] if classes == 2 else probabilities
    for replicate, weights in enumerate(next(bootstrap.weights(rows))):
        drawn = np.repeat(rows, weights.astype(int))
        assert auc(bootstrap, rows, labels, probabilities)[replicate] == pytest.approx(
            roc_auc_score(labels[drawn], scores[drawn], multi_class="ovo")
        )


@given(st.integers(0, 10**6))
def test_weighted_correlations_equal_scipy_on_repeated_rows(seed):
    random = np.random.default_rng(seed)
    x, y, weights = random.integers(6, size=(3, 30))

    def spearman(x, y, weights):
        return pearson(midranks(x, weights), midranks(y, weights), weights)

    for ours, theirs in ((pearson, stats.pearsonr), (spearman, stats.spearmanr)):
        expected = theirs(x.repeat(weights), y.repeat(weights)).statistic
        assert ours(x, y, weights[np.newaxis].astype(float))[0] == pytest.approx(expected)
    assert kendall(x[np.newaxis], y[np.newaxis]) == pytest.approx(stats.kendalltau(x, y).statistic)


def test_a_constant_has_no_correlation():
    assert np.isnan(pearson(np.full(7, 0.1), np.arange(7.0), np.ones((1, 7))))


def test_one_half_is_positive():
    assert decisions(binary([0.49, 0.5])).tolist() == [0, 1]


def test_auc_of_one_class_is_missing_with_a_reason():
    rows = np.arange(5)
    replicates = auc(Bootstrap(rows, 0), rows, np.zeros(5, int), binary(rows / 5))
    assert estimate("auc", replicates, 5, "why") == {"metric": "auc", "n": 5, "reason": "why"}


def test_intervals_cover_the_truth_when_images_of_a_group_are_alike():
    random = np.random.default_rng(0)
    groups, covered = np.arange(60).repeat(5), []
    for seed in range(200):
        values = random.normal(size=60)[groups] + 0.2 * random.normal(size=300)
        row = estimate("mean", Bootstrap(groups, seed, 300).mean(values, np.arange(300)), 300, "")
        covered.append(row["low"] < 0 < row["high"])
    assert 0.9 <= np.mean(covered) <= 0.98


def test_class_means_are_those_of_each_class_counted_alike():
    random = np.random.default_rng(0)
    labels, values = np.repeat([0, 1, 2], [30, 50, 120]), random.random((200, 3))
    means = Bootstrap(np.arange(200), 0).class_means(labels, values, np.arange(200))
    table = np.array([values[labels == label].mean(axis=0) for label in range(3)])
    expected = table.diagonal(), (table.sum(axis=0) - table.diagonal()) / 2, table.mean(axis=0)
    np.testing.assert_allclose([own[0] for own in means], expected)


def test_each_columns_auc_is_scikit_learns_and_varies_as_on_ranked_resamples():
    random, rows = np.random.default_rng(0), np.arange(600)
    positive, weights = random.random((600, 2)) < 0.3, random.random(600) / 600
    scores, bootstrap = (positive + random.normal(size=(600, 2))).round(1), Bootstrap(rows // 2, 0)
    (counts,) = bootstrap.weights(rows)
    for column, areas in enumerate(column_aucs(bootstrap, rows, positive, scores, weights)):
        pair = positive[:, column], scores[:, column]
        exact = [roc_auc_score(*pair, sample_weight=own * weights) for own in counts[:30]]
        assert areas[0] == pytest.approx(exact[0])
        assert areas[:30] == pytest.approx(exact, abs=0.005)
