from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import planted_zoo
from scipy.special import ndtri
from scipy.stats import spearmanr

from shortcut_audit.audits.oodselect.checks import skew
from shortcut_audit.audits.oodselect.config import SearchSettings
from shortcut_audit.audits.oodselect.results import chosen_size, is_inverse, refusal
from shortcut_audit.audits.oodselect.selection import select
from shortcut_audit.audits.oodselect.splits import SPLIT_CYCLE, ModelSplit, split_models
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.errors import AuditError


def selected(zoo, **settings):
    return select(zoo, SearchSettings(**{"sizes": [50], "permutations": 0} | settings), 0)


def held_out(selection, metric="pearson"):
    rows = selection.summary.query("models == 'test' and metric == @metric")
    return rows.set_index("method")["value"]


def test_a_planted_subset_is_recovered_and_the_null_finds_nothing():
    selection = selected(planted_zoo(), permutations=19)
    assert (selection.subsets["sample_id"] < "s0060").mean() > 0.95
    r = held_out(selection)
    assert r["oodselect"] < -0.8
    assert min(r["all"], r["random"]) > 0.7
    assert abs(r["permuted"]) < 0.1
    assert held_out(selection, "p_value").item() == 0.05
    assert is_inverse(selection.summary, 50)


@pytest.mark.parametrize("related", [True, False])
def test_nothing_is_claimed_where_nothing_was_planted(related):
    zoo = planted_zoo(inverse=0)
    if not related:
        zoo = replace(zoo, correct=np.random.default_rng(1).permutation(zoo.correct))
    summary = selected(zoo, sizes=[20, 50, 200], permutations=9).summary
    assert not is_inverse(summary, chosen_size(summary))


def test_scores_follow_from_the_subsets():
    zoo = replace(planted_zoo(), distances=np.arange(400.0))
    selection, test = selected(zoo, sizes=[30, 50, 300]), zoo.models["split"] == "test"
    y = zoo.models["id_accuracy"][test]
    members = {
        "oodselect": zoo.samples["sample_id"].isin(
            selection.subsets.query("size == 50")["sample_id"]
        ),
        "farthest": np.arange(350, 400),
        "hardest": zoo.correct[zoo.models["split"] == "fit"].mean(0).argsort(kind="stable")[:50],
    }
    rows = selection.summary.query("size == 50 and models == 'test'")
    for method, own in members.items():
        accuracy = zoo.correct[test][:, own].mean(axis=1)
        expected = [np.corrcoef(ndtri(accuracy), ndtri(y))[0, 1], spearmanr(accuracy, y)[0]]
        assert rows["value"][rows["method"] == method].tolist()[:2] == pytest.approx(expected)
    assert held_out(selection, "largest_inverse").item() == 50
    assert selection.overlaps.iloc[1].tolist() == [30, 300, 1, 0.75]


def test_held_out_models_do_not_steer_the_selection():
    zoo = planted_zoo()
    flipped = zoo.correct ^ (zoo.models["split"] == "test").to_numpy()[:, np.newaxis]
    first, second = (selected(own) for own in (zoo, replace(zoo, correct=flipped)))
    pd.testing.assert_frame_equal(first.subsets, second.subsets)


def test_r2_finds_a_subset_without_correlation():
    selection = selected(planted_zoo(runs=1200), sizes=[80], loss="r2", trials=10)
    assert abs(held_out(selection)["oodselect"]) < 0.3
    assert selection.trials["trial"].tolist() == list(range(10))
    assert selection.trials["pearson_tune"].abs().idxmin() == selection.trials["chosen"].idxmax()


def test_a_subset_that_is_a_class_vanishes_when_class_shares_are_kept():
    zoo = planted_zoo()
    zoo.samples["class_name"] = ["rare"] * 60 + ["common"] * 340
    free, kept = (selected(zoo, sizes=[40], keep_class_shares=own) for own in (False, True))
    assert "100% “rare”, against 15%" in skew(free.class_shares, 40)
    assert kept.class_shares["share"].tolist() == [0.85, 0.15] * 2
    assert held_out(free)["oodselect"] < -0.8 < 0.5 < held_out(kept)["oodselect"]


def test_too_few_or_too_alike_models_give_a_message_and_no_number():
    zoo = planted_zoo()
    alike = replace(zoo, models=zoo.models.assign(id_accuracy=0.8 + zoo.models["id_accuracy"] / 50))
    for own, cause in ((planted_zoo(runs=20), "too few models"), (alike, "barely differ")):
        selection = selected(own)
        assert cause in refusal(selection.summary)
        assert selection.summary["value"].isna().all()
        assert selection.subsets.empty


@pytest.mark.parametrize("families", [2, 3, 7])
def test_no_run_or_tested_family_is_in_two_parts(families):
    runs = np.arange(70).repeat(3)
    models = pd.DataFrame({"run_id": runs.astype(str), "family": runs % families})
    by_run, by_family = (split_models(models, way, 0) for way in ("run", "family"))
    assert by_run.value_counts().to_dict() == {"fit": 126, "tune": 42, "test": 42}
    for parts in (by_run, by_family):
        assert parts.nunique() == 3
        assert parts.groupby(runs).nunique().max() == 1
    assert (by_family == "test").groupby(models["family"]).nunique().max() == 1
    with pytest.raises(AuditError, match="divides the runs"):
        split_models(models.assign(split=["fit", "tune", "test"] * 70), "run", 0)


def test_the_null_does_not_find_what_checkpoints_of_every_run_share():
    zoo = planted_zoo()
    by_skill, run = zoo.models.sort_values("id_accuracy").index, np.arange(300) % 75
    models = zoo.models.loc[by_skill].assign(run_id=run, split=np.array(SPLIT_CYCLE)[run % 5])
    zoo = Zoo(zoo.correct[by_skill], models.reset_index(drop=True), zoo.samples)
    r = held_out(selected(zoo, permutations=9))
    assert r["oodselect"] < -0.8
    assert abs(r["permuted"]) < 0.15


@pytest.mark.long
@pytest.mark.parametrize("runs", [5, 10])
def test_intervals_over_few_runs_seldom_exclude_a_true_r_of_zero(runs):
    random, missed = np.random.default_rng(0), []
    for seed in range(200):
        x, y = 0.7 + 0.05 * random.normal(size=(2, runs, 1)) + random.normal(0, 0.01, (2, runs, 4))
        table = {"run_id": np.arange(runs).repeat(4), "id_accuracy": x.ravel(), "split": "test"}
        panel = ModelSplit.of(np.ones((4 * runs, 1), bool), pd.DataFrame(table), "test", seed)
        row = next(panel.scores("random", np.ones((1, 1), bool), y.reshape(1, -1)))
        missed.append(row["low"] > 0 or row["high"] < 0)
    assert 0.005 <= np.mean(missed) <= 0.08
