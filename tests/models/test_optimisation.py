import numpy as np
import pytest
from torch import nn

from shortcut_audit.models.optimisation import Optimiser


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
