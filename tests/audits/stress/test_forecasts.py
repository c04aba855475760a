import numpy as np
import pandas as pd
import pytest
from helpers import binary, samples_table
from scipy import stats

from shortcut_audit.audits.stress.features import Embedding, closed_distances, principal_components
from shortcut_audit.audits.stress.forecasts import (
    AGREEMENT_KEYS,
    agreement,
    flipped_images,
    stress_results,
    summary_of,
)
from shortcut_audit.audits.stress.scores import Resampling, Scorer, predictions_of
from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.data.config.shifts import Shift

SHIFT = Shift(attribute="site", source="A", target="B")
SAMPLES = samples_table(
    [0, 1] * 150, ["val"] * 100 + ["test"] * 200, site=["A"] * 200 + ["B"] * 100
)
SCORES = np.tile(np.linspace(0.1, 0.6, 100) + [0, 0.2] * 50, 3)


def predicted(folder, samples):
    """A generator whose null edits raise every score, and whose counterfactuals add nothing."""
    files = {"validation": (0, 0), "source": (100, 0), "real": (200, 0.1), "gamma=2": (100, 0.1)}
    files |= {"null_edit-idle": (100, 0.1), "counterfactual-idle": (100, 0.1)}
    files |= {"null_edit-good": (100, 0), "counterfactual-good": (100, 0.1)}
    for name, (first, drift) in files.items():
        rows = np.s_[first : first + 100]
        write_predictions(
            predictions_table(samples[rows], binary(SCORES[rows] + drift)), folder / f"{name}.csv"
        )
    read = predictions_of(predictions_in(folder), samples, SHIFT)
    return Scorer.of(Resampling.of(samples, 0), read("source"), read("validation"), 0.1), read


def results_of(folder, samples=SAMPLES):
    results = stress_results(*predicted(folder, samples), ["gamma=2"], ["idle", "good"])
    return pd.DataFrame(results).assign(model="m", seed=0, shift="s")


def test_the_null_edit_is_subtracted_and_doubts_reach_the_table(tmp_path):
    summary = summary_of(results_of(tmp_path), {("m", "idle"): "why"}, 0)
    got = summary.query("metric == 'fpr_change'").fillna("").set_index(["test", "generator"])
    for moved in (("null_edit", "idle"), ("counterfactual", "good"), ("real", ""), ("gamma=2", "")):
        assert got["value"][moved] == pytest.approx(0.2)
    assert got.loc[("counterfactual", "idle"), ["low", "value", "high"]].tolist() == [0, 0, 0]
    assert set(summary.dropna(subset="unreliable")[["test", "generator"]].itertuples(False)) == {
        ("counterfactual", "idle")
    }
    # The same patients give a narrower interval than others do.
    widths = got["high"] - got["low"]
    assert widths["counterfactual", "good"] < widths["real", ""]
    flips = flipped_images(*predicted(tmp_path, SAMPLES), "good")
    (share,) = summary.query(
        "metric == 'flipped' and test == 'counterfactual' and generator == 'good'"
    )["value"]
    assert len(flips) == round(100 * share) == 20
    assert flips["swing"].to_numpy() == pytest.approx(0.1)


def test_the_labels_of_the_target_play_no_part_in_a_forecast(tmp_path):
    hidden = SAMPLES.assign(label=SAMPLES["label"].where(SAMPLES["site"] == "A"))
    seen, blind = (summary_of(results_of(tmp_path, own), {}, 0) for own in (SAMPLES, hidden))
    real = blind["test"] == "real"
    assert blind[real]["value"].isna().all()
    assert set(blind[real]["reason"]) == {"this domain has no labelled test image"}
    assert blind.query("test == 'confidence'")["value"].notna().all()
    pd.testing.assert_frame_equal(blind[~real], seen[~real])
    assert not list(agreement(results_of(tmp_path, hidden).query("metric == 'auc_change'")))


def test_seeds_are_averaged_in_rows_without_a_seed(tmp_path):
    first = results_of(tmp_path)
    second = first.assign(seed=1, replicates=first["replicates"] / 2)
    rows = summary_of(pd.concat([first, second]), {}, 0).query(
        "test == 'real' and metric == 'fpr_change'"
    )
    assert rows["seed"].isna().tolist() == [False, False, True]
    assert rows["value"].tolist() == pytest.approx([0.2, 0.1, 0.15])


def test_agreement_is_over_models_and_shifts_with_a_real_score():
    random = np.random.default_rng(0)
    real, forecast = random.normal(size=(2, 7))
    real[6] = np.nan
    rows = [
        {
            "shift": "ab"[i // 4],
            "model": f"m{i % 4}",
            "seed": 0,
            "metric": "auc_change",
            "test": test,
            "generator": generator,
            "replicates": value + np.r_[0, random.normal(0, 0.1, 200)],
        }
        for test, generator, values in (("real", None, real), ("counterfactual", "g", forecast))
        for i, value in enumerate(values)
    ]
    table = summary_table(agreement(pd.DataFrame(rows)), AGREEMENT_KEYS).fillna({"shift": "all"})
    got = table.set_index(["shift", "test", "metric"])["value"]
    x, y = forecast[:6], real[:6]
    assert got["all", "counterfactual", "mae"] == pytest.approx(np.abs(x - y).mean())
    assert got["all", "counterfactual", "pearson"] == pytest.approx(stats.pearsonr(x, y).statistic)
    assert got["a", "counterfactual", "kendall"] == pytest.approx(
        stats.kendalltau(x[:4], y[:4]).statistic
    )
    assert got["b", "no_change", "mae"] == pytest.approx(np.abs(y[4:]).mean())
    assert np.isnan(
        [got["all", "no_change", "pearson"], got["b", "counterfactual", "pearson"]]
    ).all()


def test_the_closed_distance_runs_from_the_source_to_the_target():
    samples, features = samples_table([0] * 800), np.random.default_rng(0).normal(size=(800, 6))
    here, way = features[:400], np.eye(6)[2] * 3
    moves = {"idle": 0, "half": 0.5, "whole": 1, "astray": -1}
    embeddings = {
        ("source", None): Embedding(samples[:400], here),
        ("real", None): Embedding(samples[400:], features[400:] + way),
    }
    embeddings |= {
        ("counterfactual", g): Embedding(samples[:400], here + s * way) for g, s in moves.items()
    }
    idle, half, whole, astray = (
        r["value"] for r in closed_distances(Resampling.of(samples, 0), embeddings)
    )
    assert astray < idle == 0 < 0.35 < half < 0.55 < 0.9 < whole <= 1
    first = (
        principal_components(embeddings).query("component == 1").groupby("test")["position"].mean()
    )
    assert abs(first["real"] - first["source"]) == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("seed", range(4))
def test_no_distance_is_closed_between_domains_that_do_not_differ(seed):
    samples, features = samples_table([0] * 200), np.random.default_rng(seed).normal(size=(200, 4))
    here, there = Embedding(samples[:100], features[:100]), Embedding(samples[100:], features[100:])
    embeddings = {("source", None): here, ("real", None): there, ("counterfactual", "g"): here}
    (row,) = closed_distances(Resampling.of(samples, 0), embeddings)
    assert "do not tell the domains apart" in row["reason"]
