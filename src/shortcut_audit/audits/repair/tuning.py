"""Optuna tunes each method, and a stated rule chooses among them and the control."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from shortcut_audit.audits.repair.config import Method
from shortcut_audit.audits.repair.scores import Key, Score, growth, largest_dependence
from shortcut_audit.audits.repair.trials import Trial
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import Mean

RANGES = {"penalty": (0.003, 3), "erasure": (0.03, 300), "rate": (1e-5, 1e-2)}
RANGES["step_size"] = (0.003, 0.3)
# Each method's settings, with the values of its first trials.
FIRST_TRIALS: dict[Method, list[dict[str, float]]] = {
    "refit": [{"penalty": 0.03}],
    "erase": [{"penalty": 0.1, "erasure": 100}],
    "augment": [{"penalty": 0.1, "erasure": 100}],
    "fine_tune": [{"rate": 1e-3}, {"rate": 1e-4}],
    "group_dro": [{"rate": 1e-3, "step_size": 0.02}, {"rate": 1e-4, "step_size": 0.02}],
}
# A dependence is clear from this many standard errors on, which chance reaches once in 80.
CLEAR_Z = 2.5
RANDOM_TRIALS = 5


def tuned(
    method: Method, attempt: Callable[[Method, Mapping[str, float]], Trial], count: int, seed: int
) -> Iterator[Trial]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for settings in FIRST_TRIALS[method]:
        study.enqueue_trial(settings)
    space: dict[str, BaseDistribution] = {
        name: FloatDistribution(*RANGES[name], log=True) for name in FIRST_TRIALS[method][0]
    }
    for _ in range(count):
        asked = study.ask(space)
        yield (trial := attempt(method, asked.params))
        study.tell(asked, trial.merit)


def needs_repair(control: dict[Key, Score], limit: float) -> bool:
    """Whether the control clearly depends on something, and by at least half of the limit."""
    if (worst := largest_dependence(control)) is None:
        return False
    dependence = control[worst].replicates
    return abs(dependence[0]) >= limit / 2 and _is_clear(dependence)


def grown(control: dict[Key, Score], repaired: dict[Key, Score], limit: float) -> list[str]:
    """The attributes on which the dependence has clearly grown, and by at least the limit."""
    names = []
    for key in (key for key in control if key.metric == "difference"):
        before, after = control[key].replicates, repaired[key].replicates
        if growth(before[0], after[0]) >= limit and _is_clear(after) and _is_clear(after - before):
            names.append(str(key.attribute))
    return list(dict.fromkeys(names))


def best_of(trials: Sequence[Trial], control: Trial) -> Trial:
    """A repair has to follow the shortcut less than the control does, and have more merit."""
    better = (trial for trial in trials if trial.dependence < control.dependence)
    return max([control, *better], key=lambda trial: trial.merit)


def _is_clear(replicates: Replicates) -> bool:
    low, high = Mean(replicates).bounds(CLEAR_Z)
    return low * high > 0
