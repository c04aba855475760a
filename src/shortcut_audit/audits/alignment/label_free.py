"""Estimates the rates without labels, allowing for an unknown ranking and prevalence."""

import numpy as np
from scipy.special import expit, logit, ndtr

from shortcut_audit.audits.alignment.changes import Changes, prevalence_grid
from shortcut_audit.audits.alignment.curves import Rates, RocCurve, probit, separation
from shortcut_audit.audits.alignment.problem import SurvivalFunctions, area, logits
from shortcut_audit.core.bootstrap import Replicates

# At another site, the separation d' changes with this standard deviation, as a share of itself.
RANKING_ERROR = 0.25
# The usual range of the prevalence spans this many standard deviations of its log odds.
USUAL_SPAN = 3.7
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
        random = np.random.default_rng(self.problem.seed)
        self._noise = random.normal(size=(2, self.problem.draws + 1))
        self._noise[:, 0] = 0  # The first replicate is the estimate itself.
        # The assumed prevalence, and then the least and the greatest.
        self.prevalences = self._prevalences()
        self.prevalence = self.prevalences[0]
        change = self._ranking_change()
        self.curve = RocCurve.of(survival, change)
        self.auc = ndtr((self._separation + change) / np.sqrt(2))

    @property
    def doubted(self) -> tuple[float, ...]:
        """The prevalences that a fail has to allow for too, where only one was given."""
        stated = self.problem.prevalence
        return self.changes.around(stated[0]) if stated and stated[0] == stated[1] else ()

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
        usual = np.ptp(np.log(self.problem.usual_odds)) / USUAL_SPAN
        assumed = tried[((odds_changes / usual) ** 2 + z_scores**2).argmin()]
        if self.survival.forecast:
            # A forecast says how far the scores have drifted, which rules out some prevalences.
            tried = tried[np.abs(z_scores) <= 2]
        elif self.changes.states["patients"] == "changed":
            assumed = self.changes.best_prevalence
        elif self.problem.is_same_site and self.changes.states["appearance"] == "changed":
            # A site's scanner and its patients seldom change at once.
            assumed = self.survival.reference_prevalence[0]
        return [float(share) for share in (assumed, min([assumed, *tried]), max([assumed, *tried]))]

    def _drift_z_scores(self, prevalences: np.ndarray) -> np.ndarray:
        """Returns the drift that each prevalence implies, in standard errors from the expected."""
        survival, curve = self.survival, RocCurve.of(self.survival).central
        alarms = [
            np.interp(survival.flagged[0], curve.flagging(own)[0], curve.fpr[0])
            for own in prevalences
        ]
        drifts = probit(np.array(alarms)) - probit(curve.fpr[0, survival.cut + 1])
        if not survival.forecast:
            return drifts / USUAL_DRIFT
        half = 0.5 / (~self.problem.positive).sum()
        before, after = (fpr[0, survival.cut].clip(half, 1 - half) for _, fpr in survival.forecast)
        return (drifts - probit(after) + probit(before)) / FORECAST_ERROR

    def _ranking_change(self) -> Replicates:
        """Expects the reference's ranking, unless counterfactuals or tied scores rule that out."""
        change = np.zeros(len(self._separation))
        if self.survival.forecast:
            # An edit lacks the new site's patients, so it never makes the estimate more hopeful.
            before, after = (separation(*curve) for curve in self.survival.forecast)
            change = after - before if after[0] < before[0] else change
        # No model is expected to rank worse than chance, unless it does so on the reference.
        change -= min(0, change[0] + max(self._separation[0], 0))
        # Scores that have drawn together may hide a far larger loss, but they do not show one.
        errors = RANKING_ERROR + self._narrowing() * (self._noise[0] < 0)
        change += errors * max(self._separation[0], 1) * self._noise[0]
        most = np.sqrt(2) * probit(self._best_auc)
        return (self._separation + change).clip(-most, most) - self._separation

    def _narrowing(self) -> float:
        """Returns how much less the logits spread than the reference's would, on a log scale."""
        problem, positive, share = self.problem, self.problem.positive, self.prevalence
        weights = np.where(positive, share / positive.mean(), (1 - share) / (1 - positive.mean()))
        expected = np.cov(logits(problem.reference_scores), aweights=weights)
        narrowing = np.log((expected + 1e-12) / (logits(problem.target_scores).var() + 1e-12)) / 2
        return float(np.clip(narrowing, 0, 1))

    @property
    def _best_auc(self) -> Replicates:
        """Ties hide the order of images. At best, the positives are those that score highest."""
        counts = np.unique(-self.problem.target_scores, return_counts=True)[1]
        above, shares = np.r_[0, counts.cumsum()] / counts.sum(), np.c_[self.prevalences]
        positives = np.minimum(above, shares)
        return area(positives / shares, (above - positives) / (1 - shares)).max()
