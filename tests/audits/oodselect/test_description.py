import numpy as np
import pytest
from helpers import samples_table

from shortcut_audit.audits.oodselect.config import Comparison
from shortcut_audit.audits.oodselect.description import (
    compared_rows,
    contrasts,
    enrichment,
    holm,
    origins_of,
    phrases_in,
    proposal_rows,
    unseen_rows,
)
from shortcut_audit.data.config.shifts import Shift


def test_holm_on_a_known_case():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a_planted_attribute_and_colour_stand_out_and_nothing_else():
    random, inside = np.random.default_rng(0), np.arange(300) < 60
    ruler = np.where(random.random(300) < 0.2 + 0.5 * inside, "yes", "no")
    rows = samples_table([0, 1] * 150, ruler=ruler, sex=random.choice(["F", "M"], 300))
    images = random.integers(80, 140, (300, 3, 1, 1)).repeat(8, 2).repeat(8, 3)
    images[inside] += np.array([25, -25, 0]).reshape(3, 1, 1)
    table = enrichment(rows.assign(_selected=inside), images.astype(np.uint8), 0)
    found = table.query("p_adjusted < 0.05 and value > 0").set_index("name")
    assert set(found.index) == {"ruler", "red over green", "saturation"}
    assert found["low"]["red over green"] < 50 < found["high"]["red over green"]
    assert found["subset"]["ruler"] == (ruler[inside] == "yes").mean()


@pytest.mark.long
@pytest.mark.parametrize("images_a_group", [1, 4])
def test_false_findings_are_rare_with_rare_values_and_with_groups(images_a_group):
    random, groups = np.random.default_rng(0), np.arange(120).repeat(images_a_group)
    rows = samples_table([0] * len(groups), groups=groups).assign(_selected=groups < 20)
    alarms = []
    for seed in range(40):
        values = (random.random((120, 20)) < np.geomspace(0.03, 0.5, 20))[groups].astype(float)
        alarms.append(min(row["p_adjusted"] for row in contrasts(values, rows, seed)) < 0.05)
    assert np.mean(alarms) <= 0.05


def test_a_subset_is_held_against_the_rest_or_the_source_within_a_class():
    samples = samples_table([0, 1] * 20, "train", site=["A"] * 10 + ["B"] * 30)
    shift, subset = Shift(attribute="site", source="A", target="B"), samples["sample_id"][10:16]
    for settings, others in [
        (Comparison(within="Class1"), range(17, 40, 2)),
        (Comparison(within="class1", against="source"), range(1, 10, 2)),
    ]:
        rows = compared_rows(samples, shift, subset, settings)
        assert rows.index[rows["_selected"]].tolist() == [11, 13, 15]
        assert rows.index[~rows["_selected"]].tolist() == list(others)


def test_phrases_are_tested_on_groups_that_the_proposer_did_not_see():
    rows = samples_table([0] * 200, groups=np.arange(200) % 70).assign(
        _selected=np.arange(200) < 30
    )
    seen = proposal_rows(rows, 25, 0)
    tested = unseen_rows(rows, seen["sample_id"], 50)
    assert seen["_selected"].value_counts().tolist() == [10, 10]
    assert tested["_selected"].value_counts().to_dict() == {False: 50, True: 20}
    assert not set(seen["group_id"]) & set(tested["group_id"])


def test_an_answer_becomes_distinct_phrases():
    proposed = phrases_in('1. "A ruler".\n2) **dark hair**\nThat is all.\n3.\n4. a  Ruler')
    assert origins_of(["Dark hair"], proposed) == {"Dark hair": "study", "A ruler": "proposer"}
