import numpy as np
import pytest
from scipy.linalg import sqrtm

from shortcut_audit.audits.counterfactuals.minimality import divergences, latent_divergence
from shortcut_audit.data.variables import intensity
from shortcut_audit.generators.realism import Reference, frechet_distance, kernel_distance

RANDOM = np.random.default_rng(0)


def resampled(distance, features, reference, weights=None):
    weights = np.ones(len(reference)) if weights is None else weights
    theirs = Reference(reference, np.arange(len(reference)), weights / weights.sum())
    return distance(features, np.arange(len(features)), theirs, 0)


@pytest.mark.parametrize("distance", [frechet_distance, kernel_distance])
def test_reference_images_without_weight_do_not_count(distance):
    features, reference = RANDOM.normal(size=(30, 3)), RANDOM.normal(1, 2, (60, 3))
    weighted = resampled(distance, features, reference, np.repeat([2.0, 0], 30))
    assert weighted == pytest.approx(resampled(distance, features, reference[:30]))


def test_copies_within_a_group_do_not_move_the_kernel_distance():
    features, others = RANDOM.normal(size=(2, 20, 3))
    reference, groups = Reference(others, np.arange(20), np.full(20, 0.05)), np.arange(20)
    copied = kernel_distance(features.repeat(3, axis=0), groups.repeat(3), reference, 0)
    assert copied == pytest.approx(kernel_distance(features, groups, reference, 0))


def test_the_frechet_distance_matches_its_closed_form_on_gaussians():
    first = RANDOM.normal([1, 0, 2], [1, 2, 3], (40_000, 3))
    second = RANDOM.normal(0, [2, 2, 1], (40_000, 3))
    turn = np.linalg.qr(RANDOM.normal(size=(3, 3)))[0]
    # The squared gaps between the means, and between the standard deviations.
    expected = (1 + 0 + 4) + (1 + 0 + 4)
    assert resampled(frechet_distance, first @ turn, second @ turn)[0] == pytest.approx(
        expected, 0.02
    )


@pytest.mark.parametrize(("count", "width"), [(200, 6), (15, 40)])
def test_it_equals_the_textbook_formula_also_with_fewer_images_than_features(count, width):
    first, second = (
        RANDOM.normal(size=(n, width)) @ RANDOM.normal(size=(width,) * 2) for n in (count, 90)
    )
    own, theirs = np.cov(first.T), np.cov(second.T)
    expected = np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2)
    expected += np.trace(own + theirs - 2 * sqrtm(own @ theirs).real)
    assert resampled(frechet_distance, first, second)[0] == pytest.approx(expected, rel=1e-5)
    assert resampled(frechet_distance, second, second)[0] == pytest.approx(0, abs=1e-6)


def test_the_kernel_distance_equals_the_sum_over_pairs():
    first, second = RANDOM.normal(1, 1, (7, 4)), RANDOM.normal(size=(9, 4))

    def mean_kernel(left, right):
        pairs = [(a, b) for a in left for b in right if not np.array_equal(a, b)]
        return np.mean([(a @ b / 4 + 1) ** 3 for a, b in pairs])

    expected = (
        mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second)
    )
    assert resampled(kernel_distance, first, second)[0] == pytest.approx(expected)


@pytest.mark.parametrize("distance", [frechet_distance, kernel_distance])
def test_resamples_spread_as_fresh_samples_do(distance):
    reference = RANDOM.normal(size=(300, 4))
    runs = [resampled(distance, RANDOM.normal(0.5, 1, (150, 4)), reference) for _ in range(40)]
    fresh, drawn = np.std([run[0] for run in runs]), np.mean([run[1:].std() for run in runs])
    assert drawn == pytest.approx(fresh, rel=0.3)


def test_the_divergence_is_that_of_the_other_image_from_this_one():
    # KL(N(1, 2^2) || N(0, 1)) = -log 2 + (4 + 1) / 2 - 1 / 2
    assert divergences(np.zeros(2), np.array([[1, np.log(2)]])) == pytest.approx(2 - np.log(2))


@pytest.mark.parametrize(("moved_to", "nearer", "further"), [(0, 0, 1), (2.5, 0, 0), (5.5, 0.5, 0)])
def test_latent_divergence_counts_real_images_by_their_distance(moved_to, nearer, further):
    before, after = np.array([[1.0, 0], [2, 0]]), np.array([[5.0, 0], [6, 0]])
    score = latent_divergence(np.zeros(2), np.array([moved_to, 0]), before, after)
    assert score == pytest.approx(np.log(0.8 * np.exp(nearer) + 0.2 * np.exp(further)))


def test_intensity_is_the_median_of_the_brighter_half_of_the_range():
    assert intensity(np.uint8([[10, 10, 10, 129, 130, 200, 250]])) == 200
