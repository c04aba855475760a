import numpy as np
import pandas as pd
import pytest
from helpers import binary, samples_table

from shortcut_audit.audits.shortcut.config import Shortcut
from shortcut_audit.audits.shortcut.scores import (
    STATES,
    epoch_scores,
    shortcut_scores,
    states_table,
)
from shortcut_audit.audits.shortcut.steps.scoring import inject
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.errors import AuditError
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.injection import require_reachable

LABELS = np.repeat([0, 1], [60, 20])
TEST = samples_table(LABELS)
BOOTSTRAP = Bootstrap(np.arange(80), 0)
NEVER, ALWAYS = np.zeros(80, int), np.ones(80, int)
THREE_IN_FOUR = np.where(np.arange(80) % 4, LABELS, 1 - LABELS)


def values(scores, names):
    return [scores[name].replicates[0] for name in names]


@pytest.mark.parametrize(
    ("clean", "marked", "expected", "states"),
    [
        pytest.param(LABELS, LABELS, (1, 1, 1, 0, 0), (80, 0, 0, 0), id="perfect"),
        pytest.param(NEVER, ALWAYS, (1, 0, 0, 2, 1), (0, 80, 0, 0), id="marker detector"),
        pytest.param(ALWAYS, NEVER, (0, 1, 1, -1, -1), (0, 0, 80, 0), id="contrarian"),
        pytest.param(ALWAYS, ALWAYS, (0.5, 1, 0, 0.5, 0), (20, 0, 0, 60), id="constant"),
        pytest.param(
            THREE_IN_FOUR, THREE_IN_FOUR, (0.75, 0.75, 0.75, 0.25, 0), (60, 0, 0, 20), id="blind"
        ),
        pytest.param(
            THREE_IN_FOUR, ALWAYS, (0.875, 0.75, 0, 1.125, 0.5), (15, 50, 0, 15), id="both cues"
        ),
    ],
)
def test_scores_of_known_models(clean, marked, expected, states):
    scores = shortcut_scores(TEST, binary(clean), binary(marked), 1, BOOTSTRAP)
    names = ("acc_easy", "acc_robust", "acc_conflict", "rwr_gap", "reliance")
    assert values(scores, names) == pytest.approx(expected)
    assert sum(values(scores, ["gap_robust", "gap_conflict"])) == pytest.approx(expected[3])
    assert values(scores, STATES) == pytest.approx(np.divide(states, 80))


def test_with_several_classes_a_state_needs_the_exact_class():
    test, clean, marked = (
        samples_table([0, 0, 2, 1]),
        np.array([0, 2, 2, 0]),
        np.array([0, 2, 1, 1]),
    )
    states = states_table(test, clean, marked, marked_label=1)["state"].tolist()
    assert states == ["right_reason", "wrong", "only_aligned", "only_aligned"]
    scores = shortcut_scores(test, np.eye(3)[clean], np.eye(3)[marked], 1, Bootstrap(range(4), 0))
    assert values(scores, ["tpr_change", "fpr_change"]) == pytest.approx([1, 1 / 3])


def test_epochs_are_scored_as_single_models_are():
    answers = {1: (THREE_IN_FOUR, ALWAYS), 2: (NEVER, THREE_IN_FOUR)}
    tracked = pd.concat(states_table(TEST, *a, 1).assign(epoch=e) for e, a in answers.items())
    by_epoch = epoch_scores(TEST, tracked.sample(frac=1, random_state=0), 1, BOOTSTRAP)
    for epoch, (clean, marked) in answers.items():
        alone = shortcut_scores(TEST, binary(clean), binary(marked), 1, BOOTSTRAP)
        for metric, score in by_epoch[epoch].items():
            np.testing.assert_allclose(score.replicates, alone[metric].replicates)


SAMPLES = samples_table([0, 1, 2] * 120, split=np.repeat(["train", "val", "test"], 120))


def test_injection_marks_nested_shares_of_each_class_and_no_test_image():
    low, high = (
        inject(r, "class1", 0, SAMPLES).query("marked") for r in (Rates(12.5, 0), Rates(50, 25))
    )
    assert low.groupby(["split", "label"]).size().to_dict() == {("train", 1): 5, ("val", 1): 5}
    assert high.groupby(["split", "label"]).size().tolist() == [10, 20, 10] * 2
    assert set(low.index) < set(high.index)


def test_a_rate_that_marks_no_image_is_refused():
    with pytest.raises(AuditError, match="1% marks none of the 40"):
        require_reachable(SAMPLES, [Rates(0, 0), Rates(1, 0)], None)


def test_the_control_is_always_trained_and_modes_name_rates():
    rates = Shortcut(inject_p=["shortcut", "2.5"], other_p=[0, 20]).rates
    assert [(rate.key, rate.mode) for rate in rates] == [
        ("p0", "baseline"),
        ("p2.5", "injection"),
        ("p100", "shortcut"),
        ("p2.5-o20", "injection"),
        ("p100-o20", "injection"),
    ]
    assert Shortcut(inject_p=[25, 50], other_p=50).strongest == (25, 50)
