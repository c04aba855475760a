import numpy as np
import pandas as pd
import pytest
from helpers import samples_table

from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out, source_rows
from shortcut_audit.generators.validity import failure_reason_of

SHIFT = Shift(attribute="site", source="a", target="b")
SAMPLES = samples_table(
    [0, 1, 0, 1, 1, 0],
    split=["train", "train", "train", "test", "test", "train"],
    groups=[1, 1, 2, 3, 3, 4],
    site=list("ABBABC"),
)


def test_a_classifier_sees_the_source_alone():
    assert source_rows(SAMPLES, SHIFT).index.tolist() == [0, 3]


def test_the_pool_leaves_out_patients_whom_the_zoo_met():
    assert [part.index.tolist() for part in held_out(SAMPLES, SHIFT)] == [[3], [2, 4]]


@pytest.mark.parametrize(
    ("shares", "doubt"),
    [
        ((0.9, 0.1, 0.95), "None"),
        ((0.4, 0.1, 0.95), "for the source"),
        ((0.9, 0.4, 0.6), "cannot tell"),
        ((0.9, 0.1, np.nan), "cannot tell"),
    ],
)
def test_counterfactuals_are_doubted_when_they_or_their_judge_fail(shares, doubt):
    metrics = ["accuracy", "accuracy_null_edit", "accuracy_real"]
    keys = {"intervention": "site", "attribute": "site", "n": 20}
    assert doubt in str(
        failure_reason_of(pd.DataFrame({**keys, "metric": metrics, "value": shares}))
    )
    few = pd.DataFrame({**keys, "metric": metrics, "value": shares, "n": [50, 50, 19]})
    assert "only 19" in failure_reason_of(few)
