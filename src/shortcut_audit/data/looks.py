"""Divides images into the two looks that go most with the label, such as two hospitals.

The looks are the latent classes of a mixture in which the label may shift an image's appearance
too. So what merely comes with the disease is put down to the label, and not to the look.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.data.appearance import Appearance

# The name of the check, and of the cause that its findings share with others.
ACQUISITION = "acquisition"
# The penalty for each image keeps a regression on hundreds of features from fitting noise.
RIDGE_PENALTY = 0.05
# The label's own shift is shrunk as if by this many images. Where look and label nearly coincide,
# that decides for the look.
LABEL_PRIOR = 30
MOST_ROUNDS = 40
# The rounds end when the looks' probabilities move by less than this on average.
SETTLED = 2e-4
# An image's own group can never make all of its prediction.
MOST_LEVERAGE = 0.9
# Separate sources lie this many standard deviations apart. One source can be cut at up to about 4.
DISTINCT = 4.2
# From this separation on, hardly any image is put on the wrong side.
WHOLLY_APART = 5.3
# A division goes with the label if this share of the positives would have to change sides for
# them to be divided as the negatives are. A weaker one lends a model little.
LEAST_GAP = 0.25
# Looks are seen in the border if the border alone gives this share of their separation.
SEEN_IN_BORDER = 0.5


class Ridge:
    """Predicts each image's target from the other groups, or each patient would become a look."""

    def __init__(self, features: Floats, groups: Integers) -> None:
        self._features, self._groups = features - features.mean(axis=0), groups
        count, width = features.shape
        gram = self._features.T @ self._features + RIDGE_PENALTY * count * np.eye(width)
        self._solver = self._features @ np.linalg.inv(gram).astype(np.float32)
        self._leverage = np.vecdot(self._features, self._solver).clip(max=MOST_LEVERAGE)

    def __call__(self, targets: Floats) -> Floats:
        centred = (targets - targets.mean()).astype(np.float32)
        parts = csr_array((centred, (self._groups, np.arange(len(centred))))) @ self._solver
        others = self._features @ parts.sum(axis=0) - np.vecdot(self._features, parts[self._groups])
        return (others / (1 - self._leverage)).astype(float)

    @property
    def flexibility(self) -> float:
        """The regression's degrees of freedom, as a share of the images."""
        return float(self._leverage.mean())


@dataclass(frozen=True)
class Looks:
    # Each image's probability of the look that more of the positives have.
    chances: Floats
    # What its appearance alone says for that look, as the logarithm of a likelihood ratio.
    evidence: Floats
    # How many standard deviations the looks lie apart, within a class.
    separation: float

    @classmethod
    def of(cls, appearance: Appearance, positive: Mask, groups: Integers) -> "Looks":
        """The whole image holds the disease, so it may only sharpen looks that the border shows."""
        looks = _fitted(np.c_[appearance.border, appearance.whole], positive, groups)
        least = SEEN_IN_BORDER * min(looks.separation, WHOLLY_APART)
        is_seen = border_separation(appearance, looks.chances, positive, groups) >= least
        if not (looks.are_distinct and is_seen):
            looks = _fitted(appearance.border, positive, groups)
        if looks.label_gap(positive) >= 0:
            return looks
        return cls(1 - looks.chances, -looks.evidence, looks.separation)

    @property
    def are_distinct(self) -> bool:
        return self.separation >= DISTINCT

    def label_gap(self, positive: Mask) -> float:
        """The share of the positives that have the look, less that of the negatives."""
        return float(self.chances[positive].mean() - self.chances[~positive].mean())


def border_separation(
    appearance: Appearance, chances: Floats, positive: Mask, groups: Integers
) -> float:
    """Measures how far apart the border alone puts the two sides of a division, within a class."""
    return _expected(Ridge(appearance.border, groups)(chances), chances, positive).separation


def _fitted(features: Floats, positive: Mask, groups: Integers) -> Looks:
    """Starts end in different looks. The best are distinct, and go most with the label."""
    read = Ridge(features, groups)
    propensity = read(positive.astype(float))
    likeness = features @ (features[positive].mean(axis=0) - features[~positive].mean(axis=0))
    starts = [propensity > cut for cut in np.quantile(propensity, [0.5, 0.25, 0.75])]
    starts.append(likeness > np.median(likeness))

    def merit(looks: Looks) -> float:
        return min(looks.separation, WHOLLY_APART) ** 2 * abs(looks.label_gap(positive)) ** 1.5

    return max((_settled(read, start.astype(float), positive) for start in starts), key=merit)


def _settled(read: Ridge, chances: Floats, positive: Mask) -> Looks:
    """Expectation maximisation, with a regression in place of each look's mean."""
    for _ in range(MOST_ROUNDS):
        # The second step costs nothing, and speeds the rounds up.
        readings = read(chances)
        looks = _expected(readings, _expected(readings, chances, positive).chances, positive)
        moved, chances = np.abs(looks.chances - chances).mean(), looks.chances
        if moved < SETTLED:
            break
    # With few images, even noise can be cut into looks that confirm each other.
    return replace(looks, separation=looks.separation * math.sqrt(1 - read.flexibility))


def _expected(readings: Floats, chances: Floats, positive: Mask) -> Looks:
    """Fits the readings as the sum of a label's shift, a look's shift and noise."""
    labels = positive - positive.mean()
    design = np.c_[np.ones(len(labels)), labels, chances]
    gram, moments = design.T @ design, design.T @ readings
    gram[2, 2] = chances.sum()  # A look is 0 or 1, so its expected square is its chance.
    fit = np.linalg.solve(gram + np.diag([0, LABEL_PRIOR, 1e-9]), moments)
    squares = readings @ readings - 2 * fit @ moments + fit @ gram @ fit
    (level, by_label, by_look), variance = fit, max(squares / len(labels), 1e-12)
    # Readings that point the wrong way come from leaving groups out, and show no look.
    by_look = max(by_look, 0)
    evidence = by_look * (readings - level - by_label * labels - by_look / 2) / variance
    shares = (np.bincount(positive, chances) + 0.5) / (np.bincount(positive) + 1)
    posterior = expit(evidence + logit(shares)[positive.astype(int)])
    return Looks(posterior, evidence, float(by_look / np.sqrt(variance)))
