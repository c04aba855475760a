import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.audits.shortcut.scores import Score
from shortcut_audit.audits.shortcut.steps.scoring import COMPARED, comparison_rows, score_rows
from shortcut_audit.core.bootstrap import Bootstrap, adjusted_p_values, over_seeds
from shortcut_audit.edits.config import Rates

PATIENTS = np.random.default_rng(0).normal(0, 0.2, 100)
PATIENTS -= PATIENTS.mean()
NOISE = Bootstrap(range(100), 0).mean(PATIENTS, np.arange(100))


def scored(**models):
    """Models whose seeds have these values, and share the patients' noise."""
    return {
        Run(model, seed, "m", Rates(50, 0)): dict.fromkeys(COMPARED, Score(value + NOISE, 100, ""))
        | {"map_side": Score(0 * NOISE + 4 + (model == "fine"), 100, "")}
        for model, values in models.items()
        for seed, value in enumerate(values)
    }


def compared(**models):
    return next(comparison_rows(scored(**models), [("a", "b")], 0))


def test_without_noise_in_the_patients_the_interval_is_students():
    seeds = [0.3, 0.5, 0.4, 0.7]
    draws = over_seeds([np.full(100_001, value) for value in seeds], 0)[1:]
    expected = stats.ttest_1samp(seeds, 0).confidence_interval()
    assert np.percentile(draws, [2.5, 97.5]) == pytest.approx(expected, abs=0.01)


def test_the_mean_over_seeds_has_no_seed_and_a_wider_interval():
    rows = pd.DataFrame(score_rows(scored(a=[0.4, 0.5, 0.6], b=[0.5]), 0)).query("metric == 'auc'")
    ((_, mean),) = rows[rows["seed"].isna()].iterrows()
    assert (mean["model"], mean["value"]) == ("a", pytest.approx(0.5))
    assert mean["low"] < rows.dropna(subset="seed")["low"].min()


def test_what_the_patients_do_to_both_models_cancels():
    row = compared(a=[0.51], b=[0.5])
    assert [row["low"], row["value"], row["high"]] == pytest.approx([0.01] * 3)


def test_a_difference_must_stand_out_from_the_seeds():
    assert compared(a=[0.8, 0.82, 0.81], b=[0.5, 0.51, 0.49])["p_adjusted"] < 0.01
    row = compared(a=[0.9, 0.5, 0.7], b=[0.3, 0.7, 0.5])
    assert row["low"] < 0 < row["value"]
    assert row["p_adjusted"] > 0.2


def test_ten_true_nulls_raise_one_false_alarm_in_twenty():
    random = np.random.default_rng(0)
    scales = np.arange(1, 11)[:, None]

    def alarm():
        values = random.normal(size=(10, 1))
        differences = scales * np.c_[values, values + random.normal(size=(10, 500))]
        return adjusted_p_values(list(differences)).min() < 0.05

    assert 0.02 < np.mean([alarm() for _ in range(600)]) < 0.08
    assert adjusted_p_values([np.zeros(101), np.full(101, np.nan)]) == pytest.approx(
        [1, np.nan], nan_ok=True
    )


def test_energies_of_maps_of_different_sizes_are_not_compared():
    rows = comparison_rows(scored(fine=[0.9], b=[0.1]), [("fine", "b")], 0)
    reasons = {row["metric"]: row.get("reason") for row in rows}
    assert (reasons["reliance"], reasons["marker_energy"]) == (None, "the maps differ in size")
