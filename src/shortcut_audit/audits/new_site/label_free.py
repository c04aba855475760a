"""Estimates the rates without labels, allowing for an unknown ranking and prevalence."""

import numpy as np
from scipy.special import expit, logit, ndtr

from shortcut_audit.audits.new_site.alignment import Rates, RocCurve, probit, separation
from shortcut_audit.audits.new_site.changes import Changes, prevalence_grid
from shortcut_audit.audits.new_site.problem import SurvivalFunctions, logits
from shortcut_audit.core.bootstrap import DRAWS, Replicates

# At another site, a model usually loses this much of its separation d'.
USUAL_LOSS = 0.2
# The whole loss is expected if the scores may have moved by this Kolmogorov-Smirnov distance.
FULL_DISTANCE = 0.1
# A model loses more as its scores draw together, up to this much.
MOST_NARROWING = 0.4
# The standard deviation of the true change around the expected one, as a share of the separation.
RANKING_ERROR = 0.15
# The log odds of the prevalence usually move by this much.
USUAL_ODDS_CHANGE = 1
# The probit of the false-positive rate usually moves by this much.
USUAL_DRIFT = 0.5
# The usual error of that probit in a counterfactual forecast. Twice this is allowed for.
FORECAST_ERROR = 0.2
# A threshold restores the operating point if it misses the flagged share by no more than this.
SHARE_TOLERANCE = 0.035


class LabelFreeEstimate:
    """Aligns the target's scores with the ROC curve that the model is expected to have there."""

    def __init__(self, survival: SurvivalFunctions) -> None:
        self.survival, self.problem, self.changes = survival, survival.problem, Changes(survival)
        self._separation = separation(*survival.reference)
        self._noise = np.random.default_rng(self.problem.seed).normal(size=(2, DRAWS + 1))
        self._noise[:, 0] = 0  # The first replicate is the estimate itself.
        change = self._ranking_change()
        self.curve = RocCurve.of(survival, change)
        self.auc = ndtr((self._separation + change) / np.sqrt(2))
        # The assumed prevalence, and then the least and the greatest.
        self.prevalences = self._prevalences()
        self.prevalence = self.prevalences[0]

    def rates(self, prevalence: float) -> Rates:
        """Returns the rates, allowing for the chance in which of its few positives a site flags."""
        flagged = self.survival.flagged
        aligned = self.curve.rates(flagged, prevalence)
        hit, alarm = aligned.sensitivity, 1 - aligned.specificity
        sides = np.array([prevalence * hit * (1 - hit), (1 - prevalence) * alarm * (1 - alarm)])
        # This is the variance of the hits, given the number of flagged images.
        variance = sides.prod(axis=0) / (sides.sum(axis=0) + 1e-12) / len(self.problem.target.ids)
        return Rates.of(hit + np.sqrt(variance) / prevalence * self._noise[1], flagged, prevalence)

    def restoring_threshold(self, prevalence: Replicates) -> Replicates:
        """Returns the threshold that flags as many images as the reference's rates would."""
        shares = self.survival.mixture(prevalence)[:, self.survival.cut]
        shares = shares + self.survival.flagged[0] - self.survival.flagged
        scores = self.problem.target_scores
        thresholds = np.quantile(scores, (1 - shares).clip(0, 1))
        # Where many scores are tied, no threshold flags that share.
        is_reached = abs((scores >= thresholds[0]).mean() - shares[0]) <= SHARE_TOLERANCE
        return thresholds if is_reached else thresholds * np.nan

    def _prevalences(self) -> list[float]:
        if stated := self.problem.prevalence:
            return [float(expit(logit(stated).mean())), *stated]
        tried = prevalence_grid(*self.changes.possible_range)
        z_scores = self._drift_z_scores(tried)
        odds_changes = logit(tried) - logit(self.survival.reference_prevalence[0])
        assumed = tried[((odds_changes / USUAL_ODDS_CHANGE) ** 2 + z_scores**2).argmin()]
        if self.survival.forecast:
            # A forecast says how far the scores have drifted, which rules out some prevalences.
            tried = tried[np.abs(z_scores) <= 2]
        elif self.changes.states["patients"] == "changed":
            assumed = self.changes.best_prevalence
        return [float(share) for share in (assumed, min([assumed, *tried]), max([assumed, *tried]))]

    def _drift_z_scores(self, prevalences: np.ndarray) -> np.ndarray:
        """Returns the drift that each prevalence implies, in standard errors from the expected."""
        survival, curve = self.survival, RocCurve.of(self.survival).central
        rates = (curve.rates(survival.flagged[:1], share) for share in prevalences)
        rejected = np.array([own.specificity[0] for own in rates])
        drifts = probit(1 - rejected) - probit(curve.fpr[0, survival.cut + 1])
        if not survival.forecast:
            return drifts / USUAL_DRIFT
        half = 0.5 / (~self.problem.positive).sum()
        before, after = (fpr[0, survival.cut].clip(half, 1 - half) for _, fpr in survival.forecast)
        return (drifts - probit(after) + probit(before)) / FORECAST_ERROR

    def _ranking_change(self) -> Replicates:
        unexplained = self.changes.unexplained
        moved = min(1, (unexplained.value + unexplained.by_chance) / FULL_DISTANCE)
        change = np.full(len(self._separation), -moved * (USUAL_LOSS + self._narrowing()))
        if self.survival.forecast:
            # An edit lacks the new site's patients, so it never makes the estimate more hopeful.
            before, after = (separation(*curve) for curve in self.survival.forecast)
            change = after - before if after[0] - before[0] < change[0] else change
        # No model is expected to rank worse than chance, unless it does so on the reference.
        change -= min(0, change[0] + max(self._separation[0], 0))
        # The more loss is expected, the further the truth may lie above it.
        errors = RANKING_ERROR * max(self._separation[0], 1) - (self._noise[0] > 0) * change[0] / 3
        return change + errors * self._noise[0]

    def _narrowing(self) -> float:
        """Returns how much less the logits spread than the reference's would, on a log scale."""
        problem, positive = self.problem, self.problem.positive
        share = np.mean(problem.prevalence or self.changes.best_prevalence)
        weights = np.where(positive, share / positive.mean(), (1 - share) / (1 - positive.mean()))
        expected = np.cov(logits(problem.reference_scores), aweights=weights)
        narrowing = np.log((expected + 1e-12) / (logits(problem.target_scores).var() + 1e-12)) / 2
        return float(np.clip(narrowing, 0, MOST_NARROWING))
