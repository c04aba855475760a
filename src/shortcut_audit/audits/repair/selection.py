"""Tunes each method with Optuna, and selects among the trials and the control."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from shortcut_audit.audits.repair.config import Method
from shortcut_audit.audits.repair.evaluation import (
    BALANCED_AUC,
    Evaluator,
    Key,
    Pairs,
    Predictions,
    Score,
    growth,
    largest_dependence,
)
from shortcut_audit.audits.repair.methods import Head, fitted_head
from shortcut_audit.audits.repair.results import CONTROL
from shortcut_audit.audits.repair.splits import Levels, Splits, Strata
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import Mean
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.thresholds import matching_threshold
from shortcut_audit.data.units import Units

# Optuna draws each setting from its range, on a log scale.
RANGES = {
    "penalty": (0.003, 3),
    "erasure": (1, 300),
    "rate": (1e-5, 1e-2),
    "step_size": (0.003, 0.3),
}
# Each method's settings, with the values of its first trials.
FIRST_TRIALS: dict[Method, list[dict[str, float]]] = {
    "refit": [{"penalty": 0.03}],
    "erase": [{"penalty": 0.1, "erasure": 100}],
    "augment": [{"penalty": 0.1, "erasure": 100}],
    "fine_tune": [{"rate": 1e-3}, {"rate": 1e-4}],
    "group_dro": [{"rate": 1e-3, "step_size": 0.02}, {"rate": 1e-4, "step_size": 0.02}],
}
# A dependence is significant from this many standard errors on, which chance reaches once in 80.
SIGNIFICANT_Z = 2.5
# Optuna draws this many trials at random, since its model needs some to learn from.
RANDOM_TRIALS = 5
# A repair may give up this much balanced AUC to remove a dependence that changes every decision.
EXCHANGE_RATE = 0.2
# This pulls towards the old logits. Without it, separable classes have no finite temperature.
STIFFNESS = 1e-4
# The layer that blends a few outputs needs hardly any penalty.
BLENDING_PENALTY = 0.003
# A rate is set above its minimum by this share of the way to 100%, to hold on other images too.
RATE_MARGIN = 0.15
# The offsets of three classes or more are found in this many ever smaller steps.
OFFSET_STEPS = 100


@dataclass(frozen=True)
class Embeddings:
    """What a linear layer receives for some images, as they are and edited."""

    features: Floats
    pairs: Sequence[Pairs]
    # Each image is decided as its unit is.
    units: Units | None = None

    def __getitem__(self, mask: Mask) -> "Embeddings":
        units = self.units and self.units.among(np.flatnonzero(mask))
        return Embeddings(self.features[mask], [own.among(mask) for own in self.pairs], units)

    def predictions(self, head: Head, threshold: float | None) -> Predictions:
        def scored(features: Floats) -> Floats:
            return softmax(head(features), axis=1)

        edited = [Pairs(p.name, p.rows, scored(p.before), scored(p.after)) for p in self.pairs]
        clean = scored(self.features)
        return Predictions(self.units.scores(clean) if self.units else clean, threshold, edited)


@dataclass(frozen=True, eq=False)
class Trial:
    method: str
    settings: Mapping[str, float]
    # These three are of the validation images.
    predictions: Predictions
    balanced_auc: float
    dependence: float
    head: Head

    @property
    def objective(self) -> float:
        return self.balanced_auc - EXCHANGE_RATE * self.dependence

    def to_row(self, is_chosen: bool) -> Row:
        row = {"method": self.method, "untied_auc": self.balanced_auc}
        row |= {"dependence": self.dependence, "merit": self.objective, "chosen": is_chosen}
        return {**row, **self.settings}


class CrossValidation:
    """Scores each trial on the development images that its fits did not see."""

    def __init__(
        self,
        splits: Splits,
        levels: Levels,
        old: Integers,
        has_bias: bool,
        minima: tuple[float, float],
    ) -> None:
        """With groups balanced, a trial predicts each class as often as the `old` decisions do."""
        self._splits, self.development = splits, splits.strata(splits.development, levels)
        self.held_out = self.development[splits.is_validation]
        self._old, self._has_bias, self._minima = old, has_bias, np.array(minima)

    def trial(
        self,
        method: str,
        settings: Mapping[str, float],
        embeddings: Embeddings,
        fit: Callable[[Mask], Head],
    ) -> Trial:
        """`fit` makes a layer from the masked images. The control is not calibrated."""
        heads, strata = [fit(~fold) for fold in self._splits.folds], self.held_out
        outputs = self._out_of_fold(embeddings, heads)[self._splits.is_validation]
        scaling = Head(np.eye(len(strata.classes)), np.zeros(len(strata.classes)))
        if erasure := settings.get("erasure"):
            # A wide layer erases a level only in the images that it has seen, so this one has not.
            given = BLENDING_PENALTY, erasure, outputs.pairs, self._has_bias
            scaling = fitted_head(outputs.features, strata, *given)
        if method != CONTROL:
            scaling = _calibration(scaling(outputs.features), strata, self._has_bias).after(scaling)
        if len(strata.classes) > 2 and self._has_bias:
            offsets = _offsets(scaling(outputs.features), strata, self._old)
            scaling = replace(scaling, biases=scaling.biases + offsets)
        predictions = outputs.predictions(scaling, None)
        if len(strata.classes) == 2:
            threshold = self._threshold(predictions.probabilities[:, 1])
            predictions = replace(predictions, threshold=threshold)
        scores = Evaluator(strata, 0, draws=0)(predictions)
        worst, area = largest_dependence(scores), scores[BALANCED_AUC].replicates[0]
        weights, biases = ([getattr(own, part) for own in heads] for part in ("weights", "biases"))
        head = scaling.after(Head(np.mean(weights, axis=0), np.mean(biases, axis=0)))
        dependence = abs(scores[worst].replicates[0]) if worst else 0
        return Trial(method, settings, predictions, area, dependence, head)

    def _threshold(self, scores: Floats) -> float:
        """Flags as many images as the old model, unless a rate would then miss its minimum."""
        weights, is_positive = self.held_out.weights, self.held_out.labels == 1
        sensitivity, specificity = self._minima + RATE_MARGIN * (1 - self._minima)
        highest, lowest = (
            np.quantile(scores[own], share, weights=weights[own], method="inverted_cdf")
            for own, share in ((is_positive, 1 - sensitivity), (~is_positive, specificity))
        )
        matching = matching_threshold(scores, self._old == 1, weights)
        # Where no threshold meets both minima, any between the two misses them by little.
        kept = np.clip(matching, *sorted([lowest, highest]))
        return matching if kept == matching else matching_threshold(scores, scores >= kept, weights)

    def _out_of_fold(self, embeddings: Embeddings, heads: Sequence[Head]) -> Embeddings:
        """Returns the outputs for each image, from the fit that did not see it."""
        folds = np.argmax(self._splits.folds, axis=0)

        def logits(features: Floats, rows: np.ndarray) -> Floats:
            return np.array([head(features) for head in heads])[folds[rows], np.arange(len(rows))]

        pairs = [
            Pairs(p.name, p.rows, logits(p.before, p.rows), logits(p.after, p.rows))
            for p in embeddings.pairs
        ]
        clean = logits(embeddings.features, np.arange(len(folds)))
        return replace(embeddings, features=clean, pairs=pairs)


def tuned(
    method: Method, attempt: Callable[[Method, Mapping[str, float]], Trial], count: int, seed: int
) -> Iterator[Trial]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = seed_for(seed, method) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for settings in FIRST_TRIALS[method]:
        study.enqueue_trial(settings)
    space: dict[str, BaseDistribution] = {
        name: FloatDistribution(*RANGES[name], log=True) for name in FIRST_TRIALS[method][0]
    }
    for _ in range(count):
        asked = study.ask(space)
        yield (trial := attempt(method, asked.params))
        study.tell(asked, trial.objective)


def needs_repair(control: dict[Key, Score], limit: float) -> bool:
    """Tests whether the control has a significant dependence of at least half the limit."""
    if (worst := largest_dependence(control)) is None:
        return False
    dependence = control[worst].replicates
    return abs(dependence[0]) >= limit / 2 and _is_significant(dependence)


def grown(control: dict[Key, Score], repaired: dict[Key, Score], limit: float) -> list[str]:
    """Names the attributes whose dependence has grown significantly, and by at least the limit."""
    names = []
    for key in (key for key in control if key.metric == "difference"):
        before, after = control[key].replicates, repaired[key].replicates
        is_significant = _is_significant(after) and _is_significant(after - before)
        if is_significant and growth(before[0], after[0]) >= limit:
            names.append(str(key.attribute))
    return list(dict.fromkeys(names))


def best_of(trials: Sequence[Trial], control: Trial) -> Trial:
    """A repair wins only with less dependence than the control, and a higher objective."""
    better = (trial for trial in trials if trial.dependence < control.dependence)
    return max([control, *better], key=lambda trial: trial.objective)


def _is_significant(replicates: Replicates) -> bool:
    low, high = Mean(replicates).bounds(SIGNIFICANT_Z)
    return low * high > 0


def _calibration(logits: Floats, strata: Strata, has_bias: bool) -> Head:
    """Fits a temperature and class biases, which restore the prevalence that balancing lost."""
    size, rows = logits.shape[1], np.arange(len(strata))
    weights = strata.weights * np.bincount(strata.labels, minlength=size)[strata.labels]
    weights, one_hot = weights / weights.sum(), np.eye(size)[strata.labels]

    def loss(values: Floats) -> tuple[float, Floats]:
        scaled = np.exp(values[0]) * logits
        logs = log_softmax(scaled + values[1:], axis=1)
        errors = weights[:, None] * (np.exp(logs) - one_hot)
        gradient = np.r_[(errors * scaled).sum(), errors.sum(axis=0)] + STIFFNESS * values
        return -weights @ logs[rows, strata.labels] + STIFFNESS * values @ values / 2, gradient

    bounds = [(None, None)] + [(None, None) if has_bias else (0, 0)] * size
    values = minimize(loss, np.zeros(size + 1), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Head(np.exp(values[0]) * np.eye(size), values[1:])


def _offsets(logits: Floats, strata: Strata, old: Integers) -> Floats:
    """Does for three classes or more what the threshold does for two."""
    size, scale = logits.shape[1], np.std(logits - logits.mean(axis=1, keepdims=True))
    offsets, aims = np.zeros(size), np.bincount(old, strata.weights, size)
    for step in range(OFFSET_STEPS):
        shares = np.bincount((logits + offsets).argmax(axis=1), strata.weights, size)
        offsets += scale * np.tanh(size * (aims - shares)) / (step + 2)
    return offsets
