"""Optuna searches the solver's settings for each size, judged on the tuning models."""

import numpy as np
import optuna
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.solver import Models, solve
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.progress import progress
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.oodselect import Search


def tuned_scores(
    fit: Models, tune: Models, sizes: NDArray[np.intp], search: Search, seed: int
) -> tuple[Floats, pd.DataFrame]:
    """The best trial's scores (samples x sizes), and a table of all trials."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    studies = [
        optuna.create_study(
            sampler=optuna.samplers.TPESampler(
                seed=seed_for(seed, size) % 2**32, n_startup_trials=5
            )
        )
        for size in sizes.tolist()
    ]
    best, best_r = np.zeros((fit.correct.shape[1], len(sizes))), np.full(len(sizes), np.inf)
    rows = []
    for number in progress(range(search.trials), search.trials, "trials"):
        trials = [study.ask() for study in studies]
        rates = np.array(
            [trial.suggest_float("learning_rate", 0.01, 3, log=True) for trial in trials]
        )
        leads = np.array([trial.suggest_float("lead", 0.01, 3, log=True) for trial in trials])
        scores, r = solve(fit, tune, sizes, rates, leads, search.steps)
        better = (r < best_r) | (number == 0)
        best[:, better], best_r[better] = scores[:, better], r[better]
        for study, trial, size, value in zip(studies, trials, sizes, r.tolist(), strict=True):
            study.tell(trial, min(value, 1))
            pearson = value if np.isfinite(value) else np.nan
            rows.append({"size": size, "trial": number, **trial.params, "pearson_tune": pearson})
    return best, pd.DataFrame(rows)
