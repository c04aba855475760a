"""Calibrates a model's probabilities, for a forecast that needs no label and no generator."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from shortcut_audit.audits.stress.scores import Outputs
from shortcut_audit.core.metrics import Floats

# Keeps the fit finite where the validation images are separable, or lack a class.
PENALTY = 0.05


def calibration(validation: Outputs) -> Callable[[Floats], Floats]:
    """Fits a temperature and class biases (Alexandari, Kundaje and Shrikumar, ICML 2020)."""
    identity = np.r_[1, np.zeros(validation.probabilities.shape[1])]

    def log_calibrated(probabilities: Floats, parameters: Floats) -> Floats:
        return log_softmax(
            parameters[0] * np.log(probabilities.clip(min=1e-300)) + parameters[1:], axis=1
        )

    def loss(parameters: Floats) -> tuple[float, Floats]:
        """Also returns the gradient, since finite differences would need a pass for each class."""
        log_predicted = log_calibrated(validation.probabilities, parameters)
        errors = np.exp(log_predicted) - one_hot
        gradient = np.r_[(errors * log_probabilities).sum(), errors.sum(axis=0)]
        offset = parameters - identity
        return PENALTY * offset @ offset - (
            log_predicted * one_hot
        ).sum(), 2 * PENALTY * offset + gradient

    one_hot = np.eye(len(identity) - 1)[validation.labels]
    log_probabilities = np.log(validation.probabilities.clip(min=1e-300))
    best = minimize(loss, identity, jac=True).x
    return lambda probabilities: np.exp(log_calibrated(probabilities, best))
