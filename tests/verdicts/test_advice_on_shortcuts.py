"""A finding about a shortcut or a new site changes when its advice is followed."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from worlds import LESION, PLAIN, World, fair, reads_the_dot, reads_the_frame, reads_the_spot, world

from shortcut_audit.api import audit, estimate_performance

ALONE = PLAIN | {"acquisition": False, "discovery": False}
TIED = 0.15, 0.85


def audited(model, known, **options):
    return audit(model, known.images, known.labels, groups=known.groups, **ALONE | options)


def worst(result, check):
    return result.findings[result.findings["check"] == check].iloc[0]


def numbers_in(advice):
    return [float(text.replace(",", "")) for text in re.findall(r"\d[\d,]*(?:\.\d+)?", advice)]


def retrained(model, known):
    """Fits anew how much the model makes of the disease, and how much of its cue."""

    def features(batch):
        return torch.stack([fair(batch), model(batch) - fair(batch)], dim=1)

    training = features(torch.from_numpy(known.images)[:, None] / 255)
    fit = LogisticRegression().fit(training.numpy(), known.labels)
    return lambda batch: features(batch) @ torch.tensor(fit.coef_[0]).float() + fit.intercept_[0]


def with_more(known, other, count):
    """Adds the last `count` images of the `other` world, as new patients."""
    other.groups = other.groups + len(known.groups)
    pairs = zip(vars(known).values(), vars(other).values(), strict=True)
    return World(*(np.concatenate([own, added[-count:]]) for own, added in pairs))


@pytest.mark.long
def test_reliance_on_the_source_ends_with_retraining_and_the_switch_is_named_as_one():
    known = world(600, TIED, "frame", spread=25)
    found = worst(audited(reads_the_frame, known, acquisition=True), "acquisition")
    assert found["verdict"] == "fail"
    assert "`. Retrain with images that contradict the shortcut" in found["advice"]
    model = retrained(reads_the_frame, world(2000, (0.5, 0.5), "frame", spread=25))
    assert worst(audited(model, known, acquisition=True), "acquisition")["verdict"] != "fail"
    assert "go without this check: pass `acquisition=False`" in found["advice"]
    assert "acquisition" not in set(audited(reads_the_frame, known).findings["check"])


@pytest.mark.long
@pytest.mark.parametrize(("model", "verdict"), [(fair, "pass"), (reads_the_frame, "fail")])
def test_the_contradicting_images_that_are_asked_for_tell_disease_from_source(model, verdict):
    known = world(600, (0, 1), "frame")
    found = worst(audited(model, known, acquisition=True), "acquisition")
    assert found["verdict"] == "inconclusive"
    assert "test images that contradict the shortcut" in found["advice"]
    (count,) = numbers_in(found["advice"])
    collected = with_more(known, world(1000, (1, 0), "frame"), int(count))
    assert worst(audited(model, collected, acquisition=True), "acquisition")["verdict"] == verdict


def test_with_enough_contradicting_images_the_check_asks_for_more_of_the_same_mix():
    def judged(count):
        known = world(count, (0.3, 0.7), "frame")
        result = audited(lambda batch: reads_the_frame(batch, 1.4), known, acquisition=True)
        return worst(result, "acquisition")

    found = judged(700)
    assert found["verdict"] == "inconclusive"
    assert pd.isna(found["advice"])
    # Other images give another value, so this tests the promise: the first one would now fail.
    larger = judged(700 + found["more_cases"])
    assert found["value"] - (larger["value"] - larger["low"]) > found["limit"]


def swapped(model, count, images=400, mask=LESION):
    options = {"masks": [mask] * count, "background": {"images": images}}
    known = world(count, (0.1, 0.9), "frame")
    return worst(audited(model, known, **options), "background")


@pytest.mark.parametrize(("count", "images"), [(400, 40), (40, 400)])
def test_the_background_check_names_its_setting_and_the_patients_that_it_takes(count, images):
    found = swapped(fair, count, images)
    assert found["verdict"] == "inconclusive"
    assert ("`images` under `background`" in found["reason"]) == (images == 40)
    assert "Set `images` under `background`" in found["advice"]
    needed, patients = map(int, numbers_in(found["advice"]))
    # Half of the images are of each class, and a patient has two.
    assert swapped(fair, max(count, 4 * patients), max(images, needed))["verdict"] == "pass"


def test_a_background_that_moves_the_model_is_cured_by_retraining():
    found = swapped(reads_the_frame, 400)
    assert found["verdict"] == "fail"
    assert "Retrain with backgrounds that are swapped" in found["advice"]
    model = retrained(reads_the_frame, world(2000, (0.5, 0.5), "frame"))
    assert swapped(model, 400)["verdict"] == "pass"


def test_masks_that_miss_the_disease_are_drawn_wider():
    found = swapped(fair, 400, mask=np.pad(np.ones((2, 2), np.uint8), 15))
    assert found["verdict"] == "fail"
    assert "draw them wider" in found["advice"]
    assert swapped(fair, 400)["verdict"] == "pass"


@pytest.mark.long
def test_a_hidden_shortcut_ends_with_retraining_and_not_with_a_column_that_records_it():
    known = world()
    recorded = audited(reads_the_dot, known, discovery=True, attributes={"cue": known.cued})
    found = worst(recorded, "hidden_shortcut")
    assert found["verdict"] == "fail"
    assert "retrain with that factor in every class alike" in found["advice"]
    model = retrained(reads_the_dot, world(2000, (0.4, 0.4)))
    assert worst(audited(model, known, discovery=True), "hidden_shortcut")["verdict"] == "pass"


@pytest.mark.long
@pytest.mark.parametrize("verdict", ["fail", "pass"])
def test_a_factor_in_doubt_is_settled_by_images_of_every_class_that_have_it(verdict):
    known, model = world(640, (0.1, 0.6), "spot"), reads_the_spot
    if verdict == "pass":
        model = retrained(model, world(2000, (0.4, 0.4), "spot"))
    found = worst(audited(model, known, discovery=True), "hidden_shortcut")
    assert found["verdict"] == "inconclusive"
    assert "More test images with the factor, from every class alike" in found["advice"]
    collected = with_more(known, world(2000, (1, 1), "spot"), 300)
    assert worst(audited(model, collected, discovery=True), "hidden_shortcut")["verdict"] == verdict


@pytest.mark.long
def test_a_sign_of_the_disease_is_declared_by_its_key():
    known = world(spread=2, mislabelled=0.12)
    result = audited(fair, known, discovery=True)
    found = worst(result, "hidden_shortcut")
    assert found["verdict"] == "inconclusive"
    assert "give that file to the next audit as `notes`" in found["advice"]
    key = result.tables["candidates"].set_index("candidate")["key"][found["subject"]]
    assert key in result.render(result)
    declared = audited(fair, known, discovery={"names": {"lesion": key}, "disease": "lesion"})
    assert worst(declared, "hidden_shortcut")["verdict"] == "pass"


@pytest.mark.long
def test_the_images_that_the_search_asks_for_are_enough():
    found = worst(audited(fair, world(100), discovery=True), "hidden_shortcut")
    result = audited(fair, world(100 + found["more_cases"]), discovery=True)
    assert (found["verdict"], worst(result, "hidden_shortcut")["verdict"]) == (
        "inconclusive",
        "pass",
    )


def site(count=3000, lift=0, seed=1):
    y = (np.arange(count) < 0.3 * count).astype(int)
    noise = np.random.default_rng(seed).normal(size=count)
    return pd.DataFrame({"y": y, "p": expit(2 * y - 1 + lift + noise)})


def estimated(target, threshold=0.5, **options):
    return estimate_performance(site(seed=0), target, "y", "p", threshold, 0.3, **options)


def labelled(target, result):
    """The labels that a result asks for."""
    count = re.search(r"Label the first ([\d,]+)", worst(result, "forecast")["advice"])[1]
    return target["y"][result.tables["worklist"]["sample_id"][: int(numbers_in(count)[0])].tolist()]


@pytest.mark.long
@pytest.mark.parametrize("has_labels", [False, True])
def test_a_restoring_threshold_is_for_the_new_site_alone(has_labels):
    target = site(lift=1.5)
    labels = labelled(target, estimated(target)) if has_labels else None
    found = worst(estimated(target, labels=labels), "forecast")
    assert found["verdict"] == "fail"
    assert ("Label" in found["advice"]) != has_labels
    assert "shift the site's logits so that it falls on the old one" in found["advice"]
    threshold = numbers_in(found["advice"])[0]
    assert estimated(target, threshold).verdict != "pass"
    moved = target.assign(p=expit(logit(target["p"]) - logit(threshold)))
    assert estimated(moved, labels=labels).verdict != "fail"


def test_a_site_that_is_like_the_reference_is_offered_no_restoring_threshold():
    # No prevalence from half to twice the stated one lets the specificity reach this.
    required = {"requirements": {"specificity": 0.97}}
    found = worst(estimated(site(), **required), "forecast")
    assert found["verdict"] == "fail"
    assert "restores" not in found["advice"]
    assert "choose a threshold that meets the limits" in found["advice"]
    assert estimated(site(), 0.8, **required).verdict != "fail"


@pytest.mark.long
def test_more_patients_then_labels_then_a_lower_width_lead_to_a_pass():
    assert "enough patients" in worst(estimated(site(20)), "forecast")["advice"]
    unlabelled = estimated(target := site())
    assert "Return the labels as `labels`" in worst(unlabelled, "forecast")["advice"]
    labels = labelled(target, unlabelled)
    found = worst(estimated(target, labels=labels), "forecast")
    assert "labels show" in found["reason"]
    assert "lower `width`" in found["advice"]
    labels = labelled(target, estimated(target, labels=labels, width=0.08))
    assert estimated(target, labels=labels, width=0.08).verdict == "pass"
