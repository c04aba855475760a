"""Repairs without a column, of edits, and of models that show no weights."""

import numpy as np
import pandas as pd
import pytest
import torch
from flipping import COHORT, TASK
from repairs import ALONE, CORRELATED, finding, method, repaired, scores, sites_of, true_reliance
from scipy.special import expit
from torch import nn
from worlds import CORNER, LESION, fair, network, reads_the_dot, reads_the_frame, world

from shortcut_audit.api import AuditError, audit, audit_predictions, repair, repair_predictions
from shortcut_audit.audits.repair.causes import Audited, Causes
from shortcut_audit.audits.repair.config import Plan


def add_dot(batch):
    batch[CORNER] = 230 / 255
    return batch


class Reading(nn.Module):
    """The disease, and whatever else a function adds to it."""

    def __init__(self, function):
        super().__init__()
        self.function, self.head = function, nn.Linear(2, 2, bias=True)
        self.head.weight.data, self.head.bias.data = (
            torch.tensor([[0.0, 0], [1, 1]]),
            torch.zeros(2),
        )

    def forward(self, batch):
        return self.head(torch.stack([fair(batch), self.function(batch) - fair(batch)], dim=1))


def by_advice(model, known, check, attributes=None, **options):
    """Audits the model, and makes the call that its failing finding gives."""
    options, arguments = ALONE | options, (known.images, known.labels, attributes, known.groups)
    result = audit(model, *arguments, **options)
    found = finding(result, check)
    assert found["verdict"] == "fail"
    assert f"`{found['repair']}`" in found["advice"]
    assert found["repair"] in repr(result)
    names = dict(zip(["images", "labels", "attributes", "groups"], arguments, strict=True))
    names |= {"model": model, "transform": None, "masks": options.get("masks")}
    names["repair"] = lambda *given, **keys: repair(*given, **options | keys)
    fixed = eval(found["repair"], names)
    assert fixed.recommended
    assert finding(fixed, check)["verdict"] != "fail"
    return fixed


@pytest.mark.long
def test_the_advice_on_an_attribute_names_the_one_that_accounts_for_the_others():
    known = world(1200, CORRELATED)
    attributes = sites_of(known).assign(ward=known.cued ^ (known.groups % 5 == 0))
    fixed = by_advice(network(), known, "difference", attributes)
    assert "balance=['site']" in finding(fixed)["advice"]


@pytest.mark.long
@pytest.mark.parametrize("is_named", [True, False])
def test_the_looks_stand_in_for_the_source(is_named):
    known, model = world(1600, (0.2, 0.8), "frame"), Reading(reads_the_frame)
    if is_named:
        fixed = by_advice(model, known, "acquisition", acquisition=True)
    else:
        fixed = repaired(model, known, None, remove=(), acquisition=True)
    assert true_reliance(model, 0.5, "frame") > 0.4
    assert abs(true_reliance(fixed.model, fixed.threshold, "frame")) < 0.1
    assert "With the look of" in finding(fixed)["reason"]


@pytest.mark.long
def test_a_factor_of_discovery_is_removed_unless_it_is_declared_to_be_the_disease():
    known = world(1200, CORRELATED)
    fixed = by_advice(network(), known, "hidden_shortcut", discovery=True)
    assert abs(true_reliance(fixed.model, fixed.threshold)) < 0.08
    assert repaired(network(), known, None, remove=(), discovery=True).recommended
    found = audit(
        network(), known.images, known.labels, None, known.groups, **ALONE | {"discovery": True}
    )
    declared = {"names": {"dot": found.tables["candidates"]["key"].iloc[0]}, "disease": ["dot"]}
    assert not repaired(network(), known, None, remove=(), discovery=declared).recommended


@pytest.mark.long
@pytest.mark.parametrize("shares", [(0, 0), CORRELATED])
def test_an_edit_is_repaired_also_where_real_images_reward_it(shares):
    options = {"edits": {"dot": add_dot}, "edited_images": 400}
    fixed = by_advice(network(), world(1200, shares), "custom_edit", **options)
    assert method(fixed) == "augment"
    assert abs(true_reliance(fixed.model, fixed.threshold)) < 0.05
    assert ("may reward the shortcut" in finding(fixed)["reason"]) == any(shares)


def reads_noise(batch):
    """Noise moves as many of its scores up as down."""
    return fair(batch) + 25 * (batch[..., 2, 2] - 2 * batch[..., 2, 3] + batch[..., 2, 4])[:, 0]


@pytest.mark.long
@pytest.mark.parametrize("is_named", [True, False])
def test_a_failing_perturbation_is_repaired(is_named):
    options = {"perturbations": ALONE["perturbations"] | {"noise": [0.05]}, "edited_images": 400}
    model, known = Reading(reads_noise), world(1200, (0, 0))
    if is_named:
        fixed = by_advice(model, known, "perturbation", **options)
    else:
        fixed = repaired(model, known, None, remove=(), **options)
    weights = fixed.model.head.weight.diff(dim=0)[0]
    assert abs(weights[1] / weights[0]) < 0.15


@pytest.mark.long
def test_reliance_on_the_background_is_repaired():
    known, model = world(1200, (0.1, 0.8), "frame"), Reading(reads_the_frame)
    fixed = by_advice(model, known, "background", masks=np.stack([LESION] * 1200))
    assert abs(true_reliance(fixed.model, fixed.threshold, "frame")) < 0.1


def gaps(known, flagged):
    rates = pd.Series(flagged).groupby([known.labels, known.cued]).mean().unstack()
    return (rates[True] - rates[False]).abs().mean()


@pytest.mark.long
@pytest.mark.parametrize("form", ["table", "function", "no last layer"])
def test_a_model_without_weights_to_change_gets_a_threshold_for_each_site(form):
    known, further = world(2000, CORRELATED), world(9000, CORRELATED)
    frame = sites_of(known).assign(y=known.labels, p=scores(network(), known)[:, 1])
    if form == "table":
        names = {"frame": frame, "label": "y", "scores": "p", "attributes": ["site"], "group": None}
        call = finding(audit_predictions(**names), "difference")["repair"]
        fixed = eval(call, names | {"threshold": None, "repair_predictions": repair_predictions})
    else:
        halved = nn.Sequential(network(), Halved())
        fixed = repaired(reads_the_dot if form == "function" else halved, known)
    assert fixed.recommended
    assert "We recommend a threshold for each level of site" in repr(fixed)
    assert list(fixed.verdicts) == ["model"]
    logits = reads_the_dot(torch.from_numpy(further.images)[:, None] / 255).double().numpy()
    logits /= 2 if form == "no last layer" else 1
    sites = sites_of(further)["site"]
    flagged = expit(logits) >= sites.map(fixed.threshold).to_numpy()
    assert gaps(further, flagged) < 0.08 < 0.3 < gaps(further, logits >= 0)
    rows = fixed.tables["thresholds"].set_index("level").loc[sites]
    recalibrated = expit(rows["slope"] * logits + rows["offset"])
    assert recalibrated.mean() == pytest.approx(further.labels.mean(), abs=0.04)
    assert "The thresholds for the scores" in fixed.render(fixed)


class Halved(nn.Module):
    def forward(self, logits):
        return logits / 2


@pytest.mark.long
def test_thresholds_cannot_remove_what_is_not_recorded():
    with pytest.raises(AuditError, match="Removing 'acquisition' needs new weights"):
        repaired(reads_the_dot, world(1200, CORRELATED), remove="acquisition")
    fixed = repaired(reads_the_dot, world(1200, CORRELATED), None, remove=(), discovery=True)
    assert not fixed.recommended
    assert "needs new weights" in repr(fixed)


def test_of_two_harmful_strengths_a_repair_takes_the_one_that_had_all_images():
    summary = pd.DataFrame({"test": ["blur=0.75", "blur=1.5"], "value": [0.3, 0.2], "n": [40, 400]})
    plan = Plan(model="model", settings={}, divides_the_test_split=True)
    found = Audited(summary=summary.assign(metric="flipped"))
    assert Causes.of(["perturbation"], COHORT, TASK, found, plan).tests == ["blur=1.5"]
