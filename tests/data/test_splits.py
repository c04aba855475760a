import numpy as np
import pandas as pd
import pytest
from helpers import samples_table
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.dataset import Split
from shortcut_audit.data.splits import ANY_SPLIT, with_splits


def rows(seed, count=900):
    random = np.random.default_rng(seed)
    groups = random.integers(500, size=count)
    labels = (random.random(count) < 0.15).astype(int)
    return samples_table(labels, ANY_SPLIT, groups, site=np.where(groups % 5, "A", "B"))


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_groups_stay_whole_and_strata_are_divided_in_proportion(seed):
    samples = with_splits(rows(seed), Split(), seed)
    assert samples.groupby("group_id")["split"].nunique().max() == 1
    for column, tolerance in (("label", 0.02), ("site", 0.02)):
        shares = pd.crosstab(samples[column], samples["split"], normalize="index")
        assert (shares - pd.Series(Split().model_dump())).abs().max().max() < tolerance


def test_the_seed_decides_the_split_and_row_order_does_not():
    def split(table, seed):
        return with_splits(table, Split(), seed).set_index("sample_id")["split"].to_dict()

    assert split(rows(0), 1) == split(rows(0)[::-1], 1) != split(rows(0), 2)


def test_too_few_groups_are_refused():
    with pytest.raises(AuditError, match="too few"):
        with_splits(samples_table([0, 1] * 10, ANY_SPLIT, groups=[0] * 20), Split(), 0)
