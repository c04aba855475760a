import numpy as np
import pandas as pd
import pytest
import torch
from helpers import planted_zoo
from hypothesis import given
from hypothesis import strategies as st

from shortcut_audit.audits.oodselect import objective
from shortcut_audit.audits.oodselect.config import SearchSettings
from shortcut_audit.audits.oodselect.objective import Correctness, gradient
from shortcut_audit.audits.oodselect.solver import Quotas, subset_sizes, tuned_scores
from shortcut_audit.core.errors import AuditError


@pytest.mark.parametrize(("loss", "power"), [("r", 1), ("r2", 2)])
def test_the_gradient_matches_autograd(loss, power):
    zoo = planted_zoo()
    answers, y = torch.from_numpy(zoo.correct).double(), zoo.models["id_accuracy"].to_numpy()
    shares = torch.tensor(np.random.default_rng(1).random((3, 400)), requires_grad=True)
    accuracy = shares @ answers.T / 200
    x, source = torch.special.ndtri(accuracy), torch.special.ndtri(torch.tensor(y))
    dx, dy = x - x.mean(dim=1, keepdim=True), source - source.mean()
    spread = (((dx**2).mean(dim=1) + 1e-6) * ((dy**2).mean() + 1e-6)).sqrt()
    (((dx * dy).mean(dim=1) / spread) ** power).sum().backward()
    ours = gradient(accuracy.detach().numpy(), y, loss, np.zeros(3)) @ zoo.correct / 200
    np.testing.assert_allclose(ours, shares.grad, rtol=1e-6, atol=1e-12)


def test_a_subset_that_nearly_all_get_wrong_has_no_r():
    correct = np.zeros((20, 4), bool)
    correct[:3, 0], correct[5:, 2], correct[10:, 3] = True, True, True
    models = Correctness(correct, np.linspace(0.6, 0.9, 20))
    wrong, mixed = models.correlation_on(np.array([[1, 1, 0, 0], [0, 1, 1, 1]], bool))
    assert np.isnan(wrong)
    assert mixed > 0.7


@pytest.mark.long
@given(st.lists(st.sampled_from("abc"), min_size=5, max_size=40), st.floats(0, 1), st.booleans())
def test_quotas_meet_the_size_and_the_class_shares_despite_ties(names, share, tied):
    classes, size = pd.Series(names), max(1, int(share * len(names)))
    scores = np.zeros(len(names)) if tied else np.arange(len(names), dtype=float)
    (members,) = Quotas.of(np.array([size]), classes).top(scores)
    assert members.sum() == size
    for _, own in pd.Series(members).groupby(classes):
        assert abs(own.sum() - size * len(own) / len(names)) < 1
        assert own.is_monotonic_decreasing if tied else own.is_monotonic_increasing


def test_default_sizes_scale_with_the_pool():
    assert subset_sizes(None, 2000).tolist() == [100, 200, 500, 1000, 1500]
    with pytest.raises(AuditError, match="too few for OODSelect to choose 2000"):
        subset_sizes([5, 2000], 2000)


@given(st.integers(1, 200))
def test_accuracies_are_exact_for_any_number_of_samples(count):
    random = np.random.default_rng(count)
    correct, members = random.random((7, count)) < 0.6, random.random((3, count)) < 0.5
    members[:, 0] = True
    expected = [correct[:, subset].mean(axis=1) for subset in members]
    np.testing.assert_allclose(Correctness(correct, np.zeros(7)).accuracy_on(members), expected)


def test_a_large_pool_is_searched_in_few_directions_and_as_well(monkeypatch):
    zoo, quotas = planted_zoo(runs=1000), Quotas.of(np.array([30, 60]))
    accuracy = zoo.models["id_accuracy"].to_numpy()
    fit, tune, test = (Correctness(zoo.correct[n::3], accuracy[n::3]) for n in range(3))
    exact = test.correlation_on(quotas.top(tuned_scores(fit, tune, quotas, SearchSettings(), 0)[0]))
    monkeypatch.setattr(objective, "MOST_EXACT", 0)
    answers = objective.Factorisation.of(fit.correct)
    assert len(answers.right) == objective.RANK + 1
    np.testing.assert_allclose(answers.ease, fit.correct.mean(axis=0), atol=1e-6)
    found = test.correlation_on(quotas.top(tuned_scores(fit, tune, quotas, SearchSettings(), 0)[0]))
    assert (found < exact + 0.02).all()
    assert (found < -0.7).all()
