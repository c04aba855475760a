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

    def loss(fit: Floats) -> tuple[float, Floats]:
        """With its gradient, which differences would need a pass a class for."""
        logs = log_chances(validation.probabilities, fit)
        errors = np.exp(logs) - one_hot
        slopes = np.r_[(errors * log_probabilities).sum(), errors.sum(axis=0)]
        moved = fit - unchanged
        return PENALTY * moved @ moved - (logs * one_hot).sum(), 2 * PENALTY * moved + slopes

    one_hot = np.eye(len(unchanged) - 1)[validation.labels]
    log_probabilities = np.log(validation.probabilities.clip(min=1e-300))
    best = minimize(loss, unchanged, jac=True).x
    return lambda probabilities: np.exp(log_chances(probabilities, best))
