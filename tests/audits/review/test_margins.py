"""A default perturbation counts as far as real images vary, and an edit's advice works."""

import re

import numpy as np
import pytest
import torch
from helpers import samples_table
from sklearn.linear_model import LogisticRegression
from worlds import CENTRE, PLAIN, fair, trusts_grain, world

from shortcut_audit.api import audit
from shortcut_audit.audits.review.report.tables import sensitivity_table
from shortcut_audit.core.wording import one, where
from shortcut_audit.data.conditions import to_uint8
from shortcut_audit.edits.config import Marker, Perturbations
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.edits.perturbations import Perturbation
from shortcut_audit.edits.words import edit_words

CLEAN = world(shares=(0, 0))
CLEAN.images = CLEAN.images[:, None]
NOISE = {"noise": Perturbations().noise}
ONLY_NOISE = {kind: [] for kind, _ in Perturbations() if kind != "noise"}


def audited(model, images=CLEAN.images, labels=CLEAN.labels, **options):
    quick = PLAIN | {"edited_images": 400, "acquisition": False, "discovery": False}
    return audit(model, images, labels, threshold=0.5, **quick | options)


def with_noise(sigma, rows):
    images = CLEAN.images.astype(float)
    images[rows] += np.random.default_rng(1).normal(0, 255 * sigma, images[rows].shape)
    return images.clip(0, 255).round().astype(np.uint8)


def strength(result, metric):
    return one(result.summary, metric=f"{metric}_strength", test="noise>0")["value"]


def test_noise_that_no_image_has_fails_no_model_and_is_reported_as_its_margin():
    result = audited(trusts_grain, perturbations=ONLY_NOISE)
    finding = one(result.findings, check="perturbation")
    assert finding["verdict"] == "pass"
    assert strength(result, "real") < 0.01 < strength(result, "breaking") == 0.02
    assert "the model breaks with more noise (by 0.02" in finding["reason"]
    assert result.unexamined["what"].str.contains(r"breaks with more noise \(by 0.02").sum() == 1
    assert one(result.summary, metric="flipped", test="noise=0.05")["n"] <= 120
    _, margins = sensitivity_table(result.summary)
    assert ["no such change", edit_words("noise=0.02")] in margins.rows


def test_a_declared_strength_is_judged_even_if_it_is_the_default():
    result = audited(trusts_grain, perturbations=ONLY_NOISE | NOISE)
    assert one(result.findings, check="perturbation")["verdict"] == "fail"
    assert where(result.summary, metric="real_strength").empty


@pytest.mark.long
@pytest.mark.parametrize("noisy", [np.s_[::10], CLEAN.labels == 0], ids=["a tenth", "one class"])
def test_noise_that_real_images_have_fails_a_model_that_it_breaks(noisy):
    images = with_noise(0.03, noisy)
    brittle, sound = (
        one(audited(model, images, perturbations=ONLY_NOISE).findings, check="perturbation")
        for model in (trusts_grain, fair)
    )
    assert (brittle["verdict"], sound["verdict"]) == ("fail", "pass")
    assert "Real test images vary as much as this edit." in brittle["reason"]
    assert brittle["reason"].startswith(f"With {edit_words(brittle['test'])},")


def test_a_model_is_judged_at_the_edge_when_every_default_lies_beyond_it():
    def brittle(batch):
        return fair(batch) - 4 * (255 * batch.diff(n=2).abs().mean(dim=(1, 2, 3)) > 4)

    result = audited(brittle, with_noise(0.012, np.s_[::10]), perturbations=ONLY_NOISE)
    finding = one(result.findings, check="perturbation")
    assert strength(result, "real") == pytest.approx(0.012, abs=0.0025)
    assert (finding["verdict"], finding["test"]) == ("fail", f"noise={strength(result, 'real')}")


def test_an_edit_names_the_setting_that_held_images_back_and_raising_it_settles_the_check():
    options = {"markers": ["corner"], "edits": {"flip": lambda batch: batch.flip(-1)}}
    options["perturbations"] = ONLY_NOISE | {"noise": [0.01]}
    checks = "check in ('marker', 'custom_edit', 'perturbation')"
    findings = audited(fair, edited_images=20, **options).findings.query(checks)
    assert findings["verdict"].tolist() == ["inconclusive"] * 3
    assert findings["reason"].str.contains("Only 20 of 640 test images").all()
    wanted = findings["advice"].str.extract(r"^Raise `review.images` .* to (\d+)\.$")[0].astype(int)
    followed = audited(fair, edited_images=int(wanted.max()), **options).findings.query(checks)
    assert followed["verdict"].tolist() == ["pass"] * 3


@pytest.mark.parametrize("allowed", [20, 400])
def test_an_edit_asks_for_test_images_once_it_has_had_them_all(allowed):
    def marker_finding(count, allowed):
        known = CLEAN.images[:count], CLEAN.labels[:count]
        result = audited(fair, *known, markers=["corner"], edited_images=allowed)
        return one(result.findings, check="marker")

    finding = marker_finding(20, allowed)
    assert finding["verdict"] == "inconclusive"
    raised = re.fullmatch(r"Add test images: .* Then raise .* to (\d+)\.", str(finding["advice"]))
    assert bool(raised) == (allowed == 20)
    allowed = int(raised[1]) if raised else allowed
    assert marker_finding(20 + finding["more_cases"], allowed)["verdict"] == "pass"


def measures(batch):
    """The centre, which shows the disease, then the top right corner and the grain."""
    parts = batch[CENTRE], batch[..., :6, -6:], batch.diff().abs()
    return torch.stack([255 * part.mean(dim=(1, 2, 3)) for part in parts], 1).numpy()


def trained(images, labels):
    head = LogisticRegression(max_iter=1000).fit(measures(torch.from_numpy(images) / 255), labels)
    return lambda batch: torch.from_numpy(head.decision_function(measures(batch)))


def glare(batch, _=None):
    return batch + 0.3 * (torch.linspace(0, 1, batch.shape[-1]) > 0.82)


@pytest.mark.long
@pytest.mark.parametrize("check", ["marker", "custom_edit", "perturbation"])
def test_retraining_with_the_edit_on_all_classes_turns_its_fail_into_a_pass(check):
    edit, options = {
        "marker": (Stamp(Marker(), samples_table(CLEAN.labels)), {"markers": ["corner"]}),
        "custom_edit": (glare, {"edits": {"glare": glare}}),
        "perturbation": (Perturbation("noise", 0.03, 0), {"perturbations": ONLY_NOISE}),
    }[check]
    edited = to_uint8(edit(torch.from_numpy(CLEAN.images) / 255, np.arange(640)))
    confounded = np.where(CLEAN.labels[:, None, None, None], edited, CLEAN.images)
    augmented = np.concatenate([edited, CLEAN.images]), np.tile(CLEAN.labels, 2)
    before, after = (
        one(audited(model, with_noise(0.03, np.s_[::10]), **options).findings, check=check)
        for model in (trained(confounded, CLEAN.labels), trained(*augmented))
    )
    assert (before["verdict"], after["verdict"]) == ("fail", "pass")
    assert "`. Retrain with the" in before["advice"]


def test_declaring_the_strengths_that_remain_turns_a_fail_into_a_pass():
    before, after = (
        one(
            audited(trusts_grain, with_noise(0.03, np.s_[::10]), perturbations=own).findings,
            check="perturbation",
        )
        for own in (ONLY_NOISE, ONLY_NOISE | {"noise": [0.005]})
    )
    assert "declare the strengths that remain" in before["advice"]
    assert (before["verdict"], after["verdict"]) == ("fail", "pass")


def test_blanking_the_place_of_a_marker_turns_its_fail_into_a_pass():
    def reads_the_corner(batch):
        return fair(batch) + 20 * (batch[..., :8, -8:].amax(dim=(1, 2, 3)) - 0.5).relu()

    def blanked(batch):
        return reads_the_corner(batch * (torch.arange(32) >= 8)[:, None])

    before, after = (
        one(audited(model, markers=["corner"]).findings, check="marker")
        for model in (reads_the_corner, blanked)
    )
    assert "blank its place" in before["advice"]
    assert (before["verdict"], after["verdict"]) == ("fail", "pass")
