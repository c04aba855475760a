"""The chances behind a model's confidence, for a forecast that needs no label and no generator."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from shortcut_audit.audits.stress.scores import Outputs
from shortcut_audit.core.metrics import Floats

# Keeps the fit finite where the validation images are separable, or lack a class.
PENALTY = 0.05


def calibration(validation: Outputs) -> Callable[[Floats], Floats]:
    """A temperature, and a bias for each class (Alexandari, Kundaje and Shrikumar, ICML 2020)."""
    unchanged = np.r_[1, np.zeros(validation.probabilities.shape[1])]

    def log_chances(probabilities: Floats, fit: Floats) -> Floats:
        return log_softmax(fit[0] * np.log(probabilities.clip(min=1e-300)) + fit[1:], axis=1)

    def loss(fit: Floats) -> float:
        own = log_chances(validation.probabilities, fit)[np.arange(len(labels)), labels]
        return PENALTY * np.sum((fit - unchanged) ** 2) - own.sum()

    labels = validation.labels
    best = minimize(loss, unchanged).x
    return lambda probabilities: np.exp(log_chances(probabilities, best))
