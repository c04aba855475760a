import numpy as np
import pytest
import torch
from torch import nn

from shortcut_audit.models.optimisation import Optimiser, orthogonalised


@pytest.mark.parametrize("steps", [1, 10, 30, 100])
def test_the_rate_warms_up_and_decays_as_a_cosine(steps):
    layer, rates = nn.Linear(1, 1), []
    optimiser = Optimiser(layer, 0.1, 0, steps)
    for _ in range(steps):
        optimiser.step(layer.weight.sum())
        rates.append(optimiser.rate)
    done = np.arange(steps)
    warm_up = np.minimum(1, (done + 1) / (0.05 * steps))
    assert rates == pytest.approx(0.1 * warm_up * (1 + np.cos(np.pi * done / steps)) / 2)


def test_a_step_keeps_its_directions_and_evens_out_their_sizes():
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(n, 6))[0] for n in (40, 6))
    matrix = left * torch.tensor([50, 20, 10, 5, 2, 1]) @ right.T
    sizes = left.T @ orthogonalised(matrix) @ right
    torch.testing.assert_close(sizes, torch.diag(sizes.diag()), atol=1e-4, rtol=0)
    assert 0.65 < sizes.diag().min() <= sizes.diag().max() < 1.25
