import numpy as np
import pandas as pd
import pytest
from helpers import samples_table
from scipy.stats.contingency import association

from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.description import associations
from shortcut_audit.data.levels import levels_of


def scores(labels, groups=None, **attributes):
    table = samples_table(labels, groups=groups, **attributes)
    return associations(Cohort(table), seed=0)


def test_cramers_v_and_shares_agree_with_the_counts():
    site, labels = np.repeat(["A", "A", "B", "B"], [900, 100, 500, 500]), np.zeros(2000, int)
    labels[900:1000] = labels[1500:] = 1
    found = scores(labels, site=site)
    tie = found.query("metric == 'cramers_v'").iloc[0]
    assert tie["value"] == pytest.approx(association([[900, 100], [500, 500]]), abs=0.005)
    assert tie["low"] < tie["value"] < tie["high"]
    assert found.query("class_name == 'class1'")["value"].tolist() == [0.1, 0.5]


def test_chance_is_no_tie_even_with_many_images_of_few_patients():
    random = np.random.default_rng(0)
    attributes = {f"a{n}": random.choice(list("ABCDE"), 60).repeat(10) for n in range(20)}
    found = scores(np.arange(600) // 10 % 2, np.arange(600) // 10, **attributes)
    assert (found.query("metric == 'cramers_v'")["low"] > 0).sum() <= 2


def test_many_numbers_become_quartiles():
    found = scores([0] * 50 + [1] * 50, age=[str(age) for age in range(100)])
    assert found.query("class_name == 'class1'")["value"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("odd", [".", "withheld", "1.2.3", "01.02.1950"])
def test_an_odd_cell_leaves_the_bins_of_a_quantity(odd):
    ages = pd.Series([*map(str, range(20, 80))] * 5 + [odd], name="age", dtype="str")
    levels = levels_of(ages, pd.Series(range(301))).categories
    assert list(levels) == [*levels_of(ages[:-1], pd.Series(range(300))).categories, "(blank)"]
