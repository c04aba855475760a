"""Finds the subsets with the lowest loss by mirror descent, whose settings Optuna tunes.

Membership is relaxed to s = sigmoid(theta), and theta is shifted after each step so that sum(s) is
the size: no penalty is needed. Each row is one problem, and all rows share a step's two products
with the correctness matrix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import pandas as pd
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, FloatDistribution

from shortcut_audit.audits.oodselect.config import Loss, SearchSettings
from shortcut_audit.audits.oodselect.objective import (
    Correctness,
    Factorisation,
    Matrix,
    gradient,
    loss_of,
    probit,
)
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.seeds import seed_for

# The default sizes, as shares of the pool, span small pockets and most of the pool.
DEFAULT_SHARES = (0.05, 0.1, 0.25, 0.5, 0.75)
# On fewer samples, an accuracy takes too few values to correlate.
SMALLEST_DEFAULT = 10
# A search has few steps, so its velocity must forget quickly.
MOMENTUM = 0.5
# Scoring on the tuning models takes time, and neighbouring steps differ little.
CHECK_EVERY = 3
# The memberships need only sum to about the size, since the highest scores are taken in the end.
SIZE_TOLERANCE = 0.02
# Newton's method needs a few shifts. This bound ends it where the sigmoids are saturated.
MOST_SHIFTS = 50
SPACE: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(0.1, 1.5, log=True),
    "rounding": FloatDistribution(0.5, 8, log=True),
}
# A search with one trial uses these settings, which lie near the middle of the space.
FIRST_TRIAL = {"learning_rate": 0.4, "rounding": 3.0}
# The trials of a round share each pass of the solver. Later rounds learn from earlier ones.
TRIALS_AT_ONCE = 8
TRIAL_COLUMNS = ["size", "trial", *SPACE, "pearson_tune", "chosen"]


def subset_sizes(asked: list[int] | None, pool: int, owner: str = "The zoo") -> NDArray[np.intp]:
    sizes = asked or [max(SMALLEST_DEFAULT, round(share * pool)) for share in DEFAULT_SHARES]
    if max(sizes) >= pool:
        raise AuditError(
            f"{owner} has {pool} labelled target samples, too few for OODSelect to choose "
            f"{max(sizes)}. Lower the `sizes`, or choose a larger target. A study can also leave "
            "`oodselect` out of its `audits`."
        )
    return np.unique(sizes)


@dataclass(frozen=True)
class Quotas:
    """How many samples each subset takes from each stratum: the classes, or the whole pool."""

    strata: list[slice | NDArray[np.intp]]
    counts: NDArray[np.intp]  # subsets x strata

    @classmethod
    def of(cls, sizes: NDArray[np.intp], classes: pd.Series | None = None) -> "Quotas":
        if classes is None:
            return cls([slice(None)], sizes[:, None])
        if classes.isna().any():
            raise AuditError("To keep the class shares, every sample of the zoo needs a label.")
        strata = list(classes.groupby(classes).indices.values())
        exact = np.outer(sizes, [len(stratum) for stratum in strata]) / len(classes)
        counts = exact.astype(np.intp)
        # The largest remainders take the places that are left.
        ranks = np.argsort(np.argsort(counts - exact, axis=1, kind="stable"), axis=1)
        return cls(strata, counts + (ranks < (sizes - counts.sum(axis=1))[:, None]))

    @property
    def sizes(self) -> NDArray[np.intp]:
        return self.counts.sum(axis=1)

    def repeated(self, times: int) -> "Quotas":
        return Quotas(self.strata, np.tile(self.counts, (times, 1)))

    def top(self, scores: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Selects the highest scores of each stratum.

        `scores` has a row for each subset, or one row that all subsets share.
        """
        scores = np.broadcast_to(scores, (len(self.counts), scores.shape[-1]))
        members = np.zeros(scores.shape, dtype=bool)
        for row, row_scores, counts in zip(members, scores, self.counts, strict=True):
            for stratum, count in zip(self.strata, counts, strict=True):
                row[stratum] = _highest(row_scores[stratum], count)
        return members


def _highest(scores: NDArray[np.floating], count: int) -> NDArray[np.bool_]:
    """Marks the `count` highest scores. Among ties, the first are taken."""
    cutoff = np.partition(scores, -count)[-count] if count else np.inf
    chosen = scores > cutoff
    chosen[np.flatnonzero(scores == cutoff)[: count - np.count_nonzero(chosen)]] = True
    return chosen


def tuned_scores(
    fit: Correctness,
    tune: Correctness,
    quotas: Quotas,
    search: SearchSettings,
    seed: int,
    answers: Factorisation | None = None,
) -> tuple[Matrix, pd.DataFrame]:
    """Returns the best trial's scores (sizes x samples), and a table of all trials.

    Searches on the same samples can share the `answers` of `fit`.
    """
    answers = answers or Factorisation.of(fit.correct)
    sizes = quotas.sizes.tolist()
    studies = [_study(seed_for(seed, size)) for size in sizes]
    best = np.zeros((len(sizes), fit.correct.shape[1]), np.float32)
    lowest, winners, rows = np.full(len(sizes), np.inf), {}, list[list[Any]]()
    for done in range(0, search.trials, TRIALS_AT_ONCE):
        count = min(TRIALS_AT_ONCE, search.trials - done)
        trials = [study.ask(SPACE) for _ in range(count) for study in studies]
        settings = {name: np.array([trial.params[name] for trial in trials]) for name in SPACE}
        problems = quotas.repeated(count)
        scores, r = solve(
            answers, fit.id_accuracy, tune, problems, search.loss, search.steps, **settings
        )
        for row, (trial, loss) in enumerate(zip(trials, loss_of(r, search.loss), strict=True)):
            size_index = row % len(sizes)
            studies[size_index].tell(trial, loss)
            if loss < lowest[size_index]:
                best[size_index], lowest[size_index] = scores[row], loss
                winners[size_index] = len(rows)
            rows.append([sizes[size_index], trial.number, *map(trial.params.get, SPACE), r[row]])
    table = pd.DataFrame(rows, columns=TRIAL_COLUMNS[:-1])
    return best, table.assign(chosen=table.index.isin(winners.values()))


def _study(seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=TRIALS_AT_ONCE)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial(FIRST_TRIAL)
    return study


def solve(
    answers: Factorisation,
    id_accuracy: Floats,
    tune: Correctness,
    quotas: Quotas,
    loss: Loss,
    steps: int,
    learning_rate: Floats,
    rounding: Floats,
) -> tuple[Matrix, Floats]:
    """Returns each row's scores at its best step on `tune`, and the r at that step.

    `answers` and `id_accuracy` are the fitting models'.
    r is NaN if it was never defined. Fractional membership of many samples averages out noise that
    a real subset has. So `rounding` times the variance of drawing each sample with its probability
    s is added to the variance of the accuracies.
    """
    y, ease = probit(id_accuracy), answers.ease
    # The first step is along each sample's covariance with source accuracy.
    slopes = np.tile(y, (len(quotas.counts), 1))
    theta = np.zeros((len(slopes), len(ease)), np.float32)
    velocity, best, best_r = theta.copy(), theta.copy(), np.full(len(slopes), np.nan)
    for step in range(1, steps + 1):
        push = answers.sample_scores(_centred(slopes))
        push *= (learning_rate / (push.std(axis=1) + 1e-12)).astype(np.float32)[:, None]
        velocity *= MOMENTUM
        velocity += push
        theta -= velocity
        shares = _shift_to_size(theta, quotas)
        if step % CHECK_EVERY == 0 or step in (1, steps):
            r = tune.correlation_on(quotas.top(theta))
            better = (loss_of(r, loss) < loss_of(best_r, loss)) | (step == 1)
            best[better], best_r[better] = theta[better], r[better]
        sizes = shares.sum(axis=1, dtype=np.float64)
        extra_variance = rounding * ((shares * (1 - shares)) @ (ease * (1 - ease))) / sizes**2
        accuracy = answers.correct_counts(shares) / sizes[:, None]
        slopes = gradient(accuracy, id_accuracy, loss, extra_variance)
    return best, best_r


def _centred(slopes: Floats) -> Matrix:
    """Removes the mean over models, which would only select easier or harder samples."""
    centred = slopes - slopes.mean(axis=1, keepdims=True)
    return (centred / (np.abs(centred).max(axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def _shift_to_size(theta: Matrix, quotas: Quotas) -> Matrix:
    """Shifts each stratum of theta in place by Newton's method. Returns sigmoid(theta)."""
    shares = np.empty_like(theta)
    for stratum, counts in zip(quotas.strata, quotas.counts.T, strict=True):
        for row, count in enumerate(np.maximum(counts, 0.5)):
            logits = theta[row, stratum]
            for _ in range(MOST_SHIFTS):
                soft = 0.5 + 0.5 * np.tanh(0.5 * logits)  # Several times as fast as SciPy's expit.
                total = float(soft.sum())
                if abs(total - count) < SIZE_TOLERANCE * count:
                    break
                slope = max(total - soft @ soft, 1e-6)
                logits -= np.float32(np.clip((total - count) / slope, -2, 2))
            theta[row, stratum], shares[row, stratum] = logits, soft
    return shares
