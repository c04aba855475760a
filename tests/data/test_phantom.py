from dataclasses import replace

import numpy as np
from scipy.ndimage import laplace

from shortcut_audit.data.config.dataset import Phantom
from shortcut_audit.data.phantom.cases import case_of, phantom_table
from shortcut_audit.data.phantom.render import render

CASE = replace(case_of(0, 1, 0), scanner="A", disease="absent")


def pixels(case):
    return np.asarray(render(case), dtype=float)


def test_the_seed_alone_decides_an_image():
    assert (pixels(CASE) == pixels(CASE)).all()
    assert np.abs(pixels(CASE) - pixels(replace(CASE, seed=1))).mean() > 2


def test_prevalence_is_tied_to_the_scanner():
    table = phantom_table(Phantom())
    prevalence = (table["disease"] == "present").groupby(table["scanner"]).mean()
    assert prevalence["B"] - prevalence["A"] > 0.2


def test_disease_changes_one_lower_lung_and_nothing_else():
    change = np.abs(pixels(replace(CASE, disease="present")) - pixels(CASE)) > 1
    assert change.sum() > 50
    assert not change[:40].any()
    assert not (change[:, :56].any() and change[:, 72:].any())


def test_no_tone_curve_turns_one_scanner_into_the_other():
    a, b = (pixels(replace(CASE, scanner=scanner))[20:] for scanner in "AB")
    b_with_tones_of_a = np.sort(a, axis=None)[b.ravel().argsort().argsort()].reshape(a.shape)
    assert laplace(b_with_tones_of_a).std() < 0.7 * laplace(a).std()
