import numpy as np
import pytest
from scipy.special import expit

from shortcut_audit.audits.discovery.evidence import Evidence, p_value
from shortcut_audit.core.bootstrap import Bootstrap

COUNT = 900
GROUPS = np.arange(COUNT) // 3
BOOTSTRAP, HELD_OUT = Bootstrap(GROUPS, 0, 200), GROUPS % 2 == 0


def drawn(seed, in_label):
    """A factor of whole patients raises the score by 1.5, and the label's logit by `in_label`."""
    random = np.random.default_rng(seed)
    members, rest = (random.random(COUNT) < 0.25)[GROUPS], random.normal(size=COUNT)
    labels = random.random(COUNT) < expit(1.2 * (rest + in_label * members) - 1)
    scores = rest + 1.5 * members
    return Evidence(BOOTSTRAP, GROUPS, labels.astype(int), members, HELD_OUT), scores / scores.std()


@pytest.mark.parametrize(("in_label", "expected"), [(1.5, 1), (0, 0)])
def test_the_label_share_tells_a_sign_from_a_cue_with_honest_intervals(in_label, expected):
    shares = [
        evidence.label_share(scores, 0.7, saw_labels=False)
        for evidence, scores in (drawn(seed, in_label) for seed in range(60))
    ]
    assert np.mean([share.value for share in shares]) == pytest.approx(expected, abs=0.05)
    assert np.mean([low < expected < high for low, high in (s.interval() for s in shares)]) > 0.85


def test_labels_that_chose_a_factor_do_not_test_it():
    evidence, scores = drawn(0, 0)
    before = evidence.label_share(scores, 0.7, saw_labels=True)
    evidence.sides[~HELD_OUT] = evidence.members[~HELD_OUT]
    assert evidence.label_share(scores, 0.7, saw_labels=True).to_row() == before.to_row()
    assert evidence.label_share(scores, 0.7, saw_labels=False).value > before.value + 0.5


def test_a_gap_is_taken_within_each_class_and_from_the_held_out_patients():
    evidence, _ = drawn(0, 1.5)
    values = 5 * evidence.sides + evidence.members * np.where(HELD_OUT, 0.3, 9)
    assert evidence.gap("gap", values).value == pytest.approx(0.3)


def test_a_factor_without_an_effect_is_seldom_confirmed():
    noise = np.random.default_rng(0).normal(size=(200, COUNT))[:, GROUPS]
    evidence, _ = drawn(0, 0)
    assert np.mean([p_value(evidence.gap("gap", values)) < 0.05 for values in noise]) < 0.09


def test_two_humps_are_separate_and_the_tail_of_one_is_not():
    evidence, _ = drawn(0, 0)
    noise = np.random.default_rng(0).normal(size=COUNT)
    assert evidence.separation("s", evidence.members + 0.08 * noise).interval()[0] > 0.9
    assert evidence.separation("s", noise / 1.5).interval()[1] < 0
