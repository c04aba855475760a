from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import samples_table

from shortcut_audit.audits.oodselect.export import write_selections
from shortcut_audit.audits.oodselect.runs import plan_run
from shortcut_audit.audits.oodselect.selection import select
from shortcut_audit.audits.oodselect.solver import Models, gradient, probit
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.study.oodselect import Search, ZooRecipe

SEARCH = Search(sizes=[50], trials=3, steps=40)


def planted_zoo(inverse=60):
    """Better models do better on 400 samples, except on the first `inverse`."""
    random = np.random.default_rng(0)
    runs = [plan_run(number, ZooRecipe(), 0) for number in range(300)]
    skill = random.uniform(-1, 1, (300, 1))
    chance = 0.6 + 0.3 * skill * np.where(np.arange(400) < inverse, -1, 1)
    models = pd.DataFrame(
        [
            {"model_id": r.run_id, "run_id": r.run_id, "family": r.family, "split": r.part}
            for r in runs
        ]
    ).assign(id_accuracy=0.75 + 0.15 * skill[:, 0])
    return Zoo(random.random(chance.shape) < chance, models, samples_table([0, 1] * 200))


def held_out_r(selection):
    rows = pd.DataFrame(selection.summary).query("models == 'test' and metric == 'pearson'")
    return rows.set_index("method")["value"]


def test_the_gradient_equals_finite_differences():
    zoo = planted_zoo()
    models = Models(zoo.correct.astype(float), zoo.models["id_accuracy"].to_numpy())
    shares, direction = np.random.default_rng(1).random((2, 400, 1))

    def r(step):
        accuracy = models.correct @ (shares + step * direction)[:, 0] / 200
        return np.corrcoef(probit(accuracy), probit(models.id_accuracy))[0, 1]

    slope = (gradient(models, shares, np.array([200])) * direction).sum()
    assert slope == pytest.approx((r(1e-5) - r(-1e-5)) / 2e-5, rel=0.02)


def test_a_planted_subset_is_found_and_the_control_finds_nothing():
    selection = select(planted_zoo(), SEARCH, 0)
    assert (selection.subsets["sample_id"] < "s0060").mean() > 0.95
    r = held_out_r(selection)
    assert r["oodselect"] < -0.8
    assert min(r["all"], r["random"]) > 0.7
    assert abs(r["permuted"]) < 0.3


def test_nothing_is_found_where_nothing_was_planted():
    assert held_out_r(select(planted_zoo(inverse=0), SEARCH, 0))["oodselect"] > 0.7


def test_held_out_models_do_not_steer_the_selection():
    zoo = planted_zoo()
    flipped = zoo.correct ^ (zoo.models["split"] == "test").to_numpy()[:, np.newaxis]
    first, second = (select(z, SEARCH, 0) for z in (zoo, replace(zoo, correct=flipped)))
    pd.testing.assert_frame_equal(first.subsets, second.subsets)


def test_equal_models_give_a_reason_and_no_number():
    zoo = planted_zoo()
    assert held_out_r(select(replace(zoo, correct=zoo.correct | True), SEARCH, 0)).isna().all()


def test_a_file_name_is_no_formula_in_a_selection(tmp_path):
    samples = samples_table([0, 1], size="large").assign(path=["=cmd().png", "b.png"])
    subsets = samples[["sample_id"]].assign(size=2, rank=[1, 2], score=0.5)
    write_selections(subsets, samples, "x", tmp_path)
    written = pd.read_csv(tmp_path / "selected_files_x_0_1_2.csv")
    assert written["file_path"].tolist() == ["./=cmd().png", "b.png"]


def test_the_control_does_not_find_what_checkpoints_of_every_run_share():
    zoo = planted_zoo()
    by_skill = zoo.models.sort_values("id_accuracy").index
    run = pd.Series(np.arange(300) % 75, index=by_skill)
    parts = run.map(lambda number: plan_run(number, ZooRecipe(), 0).part)
    models = zoo.models.assign(run_id=run, split=parts).loc[by_skill].reset_index(drop=True)
    zoo = Zoo(zoo.correct[by_skill], models, zoo.samples)
    # One control on 60 models has a standard error of 0.13, so several are averaged.
    r = pd.DataFrame(held_out_r(select(zoo, SEARCH, seed)) for seed in range(6)).mean()
    assert r["oodselect"] < -0.8
    assert abs(r["permuted"]) < 0.15
