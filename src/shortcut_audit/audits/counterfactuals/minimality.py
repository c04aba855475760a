"""Counterfactual latent divergence (Sanchez and Tsaftaris, CLeaR 2022). Lower is better.

A row of latents holds the means, then the log standard deviations, of q(z | x) in a VAE that knows
no attribute. With d(x, x') = KL(q(z | x') || q(z | x)) and D = d(x, x*):

    CLD = log(0.8 exp(P1) + 0.2 exp(P2))

P1 is the share of real images in the new class with d(x, .) <= D, and P2 the share in the factual
class with d(x, .) >= D. An image that is returned unchanged scores 0.295.
"""

import numpy as np
from numpy.typing import NDArray

Latents = NDArray[np.float64]
TARGET_WEIGHT = 0.8


def divergences(latent: Latents, others: Latents) -> NDArray[np.float64]:
    """Returns d from one image to each of the others."""
    (mean, log_sigma), (means, log_sigmas) = np.split(latent, 2), np.split(others, 2, axis=1)
    squares = (np.exp(2 * log_sigmas) + (means - mean) ** 2) / np.exp(2 * log_sigma)
    return (log_sigma - log_sigmas + (squares - 1) / 2).mean(axis=1)


def latent_divergence(
    factual: Latents, counterfactual: Latents, before: Latents, after: Latents
) -> float:
    """Returns the CLD of one counterfactual.

    `before` and `after` are real images of its old and its new class. If either is empty, the
    result is NaN.
    """
    if not (len(before) and len(after)):
        return np.nan
    (divergence,) = divergences(factual, counterfactual[np.newaxis])
    nearer = np.mean(divergences(factual, after) <= divergence)
    further = np.mean(divergences(factual, before) >= divergence)
    return np.log(TARGET_WEIGHT * np.exp(nearer) + (1 - TARGET_WEIGHT) * np.exp(further))
