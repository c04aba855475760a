"""What the estimates of a candidate have to show. Ranking and findings follow the same rules."""

from collections.abc import Mapping

from shortcut_audit.core.estimates import Estimate

SIGNIFICANCE_LEVEL = 0.05
# The label fails to explain a factor if it bears out less than this share of its effect.
MOST_LABEL_SHARE = 0.5
# A factor is discrete from this separation on. Natural variation seldom reaches it.
LEAST_SEPARATION = 0.1
# A good model may be sure and wrong about this share of a class, so fewer strays count only if
# they lie far apart from the rest.
FEWEST_STRAYS, FAR_APART = 0.02, 0.3

Estimates = Mapping[str, Estimate]


def is_unexplained(estimates: Estimates, p_label: float) -> bool:
    return p_label < SIGNIFICANCE_LEVEL and estimates["label_share"].value < MOST_LABEL_SHARE


def is_discrete(estimates: Estimates) -> bool:
    return estimates["separation"].interval()[0] > LEAST_SEPARATION


def is_unlike_a_disease(estimates: Estimates) -> bool:
    """A disease can look discrete, since the classes differ. But its strays thin out gradually."""
    lows = {metric: estimate.interval()[0] for metric, estimate in estimates.items()}
    is_in_negatives = lows["strays"] > FEWEST_STRAYS or lows["negative_separation"] > FAR_APART
    return (
        is_discrete(estimates) and lows["stray_separation"] > LEAST_SEPARATION and is_in_negatives
    )
