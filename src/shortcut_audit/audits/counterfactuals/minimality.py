"""Measures counterfactual latent divergence (Sanchez and Tsaftaris, CLeaR 2022). Lower is better.

A row of latents holds the means, then the log standard deviations, of q(z | x) in a VAE that knows
no attribute. With d(x, x') = KL(q(z | x') || q(z | x)) and D = d(x, x*):

    CLD = log(0.8 exp(P1) + 0.2 exp(P2))

P1 is the share of real images in the new class with d(x, .) <= D, and P2 the share in the factual
class with d(x, .) >= D. An image that is returned unchanged scores 0.295.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.counterfactuals.evidence import Evidence, joined_features
from shortcut_audit.core.summaries import Row
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.generators.interventions import reference_rows
from shortcut_audit.generators.store import COUNTERFACTUAL, Store

Latents = NDArray[np.float64]
# This is the weight of P1 in the formula above.
TARGET_WEIGHT = 0.8


def minimality(evidence: Evidence, intervention: Intervention, store: Store) -> Row:
    """Estimates the mean CLD of a generator's counterfactuals."""
    node, table, sources = intervention.node, store.table(), [evidence.latents]
    pool = pd.Index.union(*reference_rows(evidence.samples, intervention))
    real = evidence.real_features(sources, pool)
    pool_bins = evidence.bins(node, evidence.values.loc[pool, node])
    members = {code: real[pool_bins == code] for code in set(pool_bins) - {-1}}
    before, after = (
        [members.get(code, real[:0]) for code in evidence.bins(node, table[f"{side}_{node}"])]
        for side in ("factual", "counterfactual")
    )
    factuals = evidence.real_features(sources, table.index)
    counterfactuals = joined_features(sources, store.key(COUNTERFACTUAL))
    scores = list(map(latent_divergence, factuals, counterfactuals, before, after))
    return evidence.mean("cld", table.index, scores, "no training image has these values")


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
