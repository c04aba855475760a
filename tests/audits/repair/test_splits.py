import numpy as np
import pandas as pd
import pytest

from shortcut_audit.audits.repair.splits import Splits, Strata


def samples_of(count):
    rows = np.arange(count)
    columns = {"label": rows % 2, "class_name": (rows % 2).astype(str), "split": "test"}
    return pd.DataFrame(
        columns | {"sample_id": rows.astype(str), "group_id": (rows // 2).astype(str)}
    )


@pytest.mark.parametrize(("unseen", "sizes"), [(40, [296, 294]), (400, [400, 590])])
def test_images_that_the_old_model_was_trained_on_take_no_part(unseen, sizes):
    samples = samples_of(1600)
    samples["split"] = np.repeat(["train", "val", "test"], [1000 - unseen, unseen, 600])
    leaked = samples["sample_id"][(samples["split"] == "train") | (samples.index >= 1590)]
    splits = Splits.of(samples, False, False, leaked=leaked)
    assert not {*splits.development["sample_id"], *splits.test["sample_id"]} & set(leaked)
    assert [len(splits.development), len(splits.test)] == sizes


def test_what_discovery_searched_is_never_tested_on_and_a_trained_model_is_chosen_on_validation():
    samples = samples_of(640)
    searched = samples["sample_id"][samples.index % 8 < 2]
    assert set(searched) < set(Splits.of(samples, True, False, searched).development["sample_id"])
    samples["split"] = np.repeat(["train", "val", "test"], [400, 100, 140])
    splits = Splits.of(samples, divides=False, is_trained=True)
    (held_out,) = splits.folds
    assert set(splits.development["split"][held_out]) == {"val"}
    assert len(splits.test) == 140


def test_the_weights_give_every_class_the_same_mix_of_two_attributes():
    random = np.random.default_rng(0)
    labels = (random.random(2000) < 0.2).astype(int)
    levels = {name: pd.Categorical(random.random(2000) < 0.2 + 0.5 * labels) for name in "ab"}
    weights = Strata(["0", "1"], labels, np.arange(2000), levels).weights
    for own in levels.values():
        table = pd.crosstab(own, labels, weights, aggfunc="sum")
        assert table[0].tolist() == pytest.approx(table[1].tolist(), abs=1e-4)
