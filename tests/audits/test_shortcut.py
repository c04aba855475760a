import numpy as np
import pytest
from helpers import binary, samples_table

from shortcut_audit.audits.injection import inject
from shortcut_audit.audits.shortcut import shortcut_scores
from shortcut_audit.core.bootstrap import Bootstrap

LABELS = np.repeat([0, 1], [60, 20])
THREE_IN_FOUR = np.where(np.arange(80) % 4, LABELS, 1 - LABELS)


@pytest.mark.parametrize(
    ("clean", "marked", "expected"),
    [
        pytest.param(LABELS, LABELS, (1, 1, 1, 0, 0), id="perfect"),
        pytest.param([0] * 80, [1] * 80, (1, 0, 0, 2, 1), id="marker detector"),
        pytest.param([1] * 80, [1] * 80, (0.5, 1, 0, 0.5, 0), id="constant"),
        pytest.param(THREE_IN_FOUR, THREE_IN_FOUR, (0.75, 0.75, 0.75, 0.25, 0), id="blind"),
        pytest.param(THREE_IN_FOUR, [1] * 80, (0.875, 0.75, 0, 1.125, 0.5), id="both cues"),
    ],
)
def test_scores_of_known_models(clean, marked, expected):
    bootstrap = Bootstrap(np.arange(80), 0)
    rows = shortcut_scores(samples_table(LABELS), binary(clean), binary(marked), 1, bootstrap)
    scores = {row["metric"]: row["value"] for row in rows}
    names = ("acc_easy", "acc_robust", "acc_conflict", "rwr_gap", "reliance")
    assert [scores[name] for name in names] == pytest.approx(expected)


def test_injection_marks_a_nested_share_of_one_class_and_no_test_image():
    samples = samples_table([0, 1] * 120, split=np.repeat(["train", "val", "test"], 80))
    quarter, half = (inject(samples, rate, None, 0).query("marked") for rate in (25, 50))
    assert quarter.groupby(["split", "label"]).size().to_dict() == {
        ("train", 1): 10,
        ("val", 1): 10,
    }
    assert set(quarter.index) < set(half.index)
    assert set(inject(samples, 100, "class0", 0).query("marked")["label"]) == {0}
