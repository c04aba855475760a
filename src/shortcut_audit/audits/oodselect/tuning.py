"""Optuna searches the solver's settings for each size, judged on the tuning models."""

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, FloatDistribution

from shortcut_audit.audits.oodselect.config import Search
from shortcut_audit.audits.oodselect.factors import Factors
from shortcut_audit.audits.oodselect.objective import Models
from shortcut_audit.audits.oodselect.sizes import Quotas
from shortcut_audit.audits.oodselect.solver import Scores, loss_of, solve
from shortcut_audit.core.seeds import seed_for

SPACE: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(0.1, 1.5, log=True),
    "rounding": FloatDistribution(0.5, 8, log=True),
}
FIRST_TRIAL = {"learning_rate": 0.4, "rounding": 3.0}
# The trials of a round share each pass of the solver. Later rounds learn from earlier ones.
TRIALS_AT_ONCE = 8
COLUMNS = ["size", "trial", *SPACE, "pearson_tune", "chosen"]


def tuned_scores(
    fit: Models,
    tune: Models,
    quotas: Quotas,
    search: Search,
    seed: int,
    answers: Factors | None = None,
) -> tuple[Scores, pd.DataFrame]:
    """Returns the best trial's scores (sizes x samples), and a table of all trials.

    Searches on the same samples can share the `answers` of `fit`.
    """
    answers = answers or Factors.of(fit.correct)
    sizes = quotas.sizes.tolist()
    studies = [_study(seed_for(seed, size)) for size in sizes]
    best = np.zeros((len(sizes), fit.correct.shape[1]), np.float32)
    lowest, winners, rows = np.full(len(sizes), np.inf), {}, list[list[float]]()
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
                best[size_index], lowest[size_index], winners[size_index] = (
                    scores[row],
                    loss,
                    len(rows),
                )
            rows.append(
                [sizes[size_index], trial.number, *(trial.params[n] for n in SPACE), r[row]]
            )
    table = pd.DataFrame(rows, columns=COLUMNS[:-1])
    return best, table.assign(chosen=table.index.isin(winners.values()))


def _study(seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=TRIALS_AT_ONCE)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial(FIRST_TRIAL)
    return study
