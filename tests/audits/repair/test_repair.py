"""New weights for a model that follows a recorded attribute."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from repairs import (
    CORRELATED,
    finding,
    method,
    repaired,
    scores,
    sites_of,
    true_reliance,
    unseen_rows,
    value,
)
from sklearn.metrics import roc_auc_score
from torch import nn
from worlds import Measures, network, world

from shortcut_audit.api import AuditError, compare_predictions


def has_weights_of(model, other):
    return all(map(torch.equal, model.state_dict().values(), other.state_dict().values()))


@pytest.fixture(scope="module")
def mended():
    known, model = world(1200, CORRELATED), network()
    return known, model, repaired(model, known)


@pytest.mark.long
def test_the_new_model_ignores_the_cue_and_ranks_better_and_the_old_one_is_left_alone(mended):
    _, model, fixed = mended
    assert fixed.recommended
    assert has_weights_of(model, network())
    assert true_reliance(model, 0.5) > 0.35
    assert abs(true_reliance(fixed.model, fixed.threshold)) < 0.06
    balanced = world(shares=(0.5, 0.5))
    before, after = (
        roc_auc_score(balanced.labels, scores(own, balanced)[:, 1]) for own in (model, fixed.model)
    )
    assert after > before + 0.05
    assert value(fixed, "untied_auc", "change") > 0 > value(fixed, "auc", "change")
    assert list(fixed.verdicts) == ["model-repaired"]
    assert finding(fixed, "difference")["verdict"] != "fail"


def test_the_result_says_what_changed_and_which_site_gives_up_what_it_was_lent(mended, tmp_path):
    fixed = pickle.loads(pickle.dumps(mended[2]))
    assert (
        f"We recommend “model-repaired” over “model”, with the threshold {fixed.threshold}."
        in repr(fixed)
    )
    row = fixed.tables["comparison"].query("level == 'B' and metric == 'sensitivity'").iloc[0]
    rates = f"{row['baseline_value']:.0%} to {row['model_value']:.0%}"
    words = f"With site B, the sensitivity falls from {rates}"
    assert f"{words}: the shortcut had lent it" in repr(fixed)
    assert finding(fixed, "regression")["verdict"] != "fail"
    fixed.save(tmp_path / "report.html")
    assert words in (tmp_path / "report.html").read_text()


def test_the_printed_comparison_passes_on_further_images_and_needs_its_balance(mended):
    _, model, fixed = mended
    known = world(8000, CORRELATED)
    frame = sites_of(known).assign(y=known.labels, old=scores(model, known)[:, 1])
    frame["new"] = scores(fixed.model, known)[:, 1]
    names = {"frame": frame, "label": "y", "new": "new", "old": "old", "attributes": ["site"]}
    names |= {"group": None, "compare_predictions": compare_predictions}
    call = finding(fixed)["advice"].split("`")[1]
    assert eval(call, names).verdict == "pass"
    assert eval(call.replace("['site']", "[]"), names).verdict == "fail"


def test_its_summary_is_the_new_models_own_scores_on_half_of_the_patients(mended):
    known, _, fixed = mended
    rows = unseen_rows(fixed)
    assert len(rows) == 2 * len(set(known.groups[rows])) == 600
    labels, own = known.labels[rows], scores(fixed.model, known)[rows, 1]
    assert value(fixed, "auc") == pytest.approx(roc_auc_score(labels, own))
    passed = own[known.cued[rows] & (labels == 0)] < fixed.threshold
    assert value(fixed, "specificity", level="B") == pytest.approx(passed.mean())


@pytest.mark.long
def test_the_test_images_change_neither_the_weights_nor_the_threshold(mended):
    known, fixed = copy.deepcopy(mended[0]), mended[2]
    rows = unseen_rows(fixed)
    known.labels[rows[::25]] = 1 - known.labels[rows[::25]]
    known.images[rows] += 1
    again = repaired(network(), known)
    assert again.threshold == fixed.threshold
    assert has_weights_of(again.model, fixed.model)


@pytest.mark.long
def test_its_probabilities_have_the_real_prevalence():
    known = world(3000, CORRELATED)
    kept = (known.labels == 0) | (np.arange(3000) % 4 == 0)
    rare = replace(known, **{name: values[kept] for name, values in vars(known).items()})
    fixed = repaired(network(), rare)
    assert scores(fixed.model, rare)[:, 1].mean() == pytest.approx(rare.labels.mean(), abs=0.03)
    assert fixed.threshold < 0.35


@pytest.mark.long
def test_a_declared_threshold_keeps_its_operating_point():
    fixed = repaired(network(), world(1200, CORRELATED), threshold=0.3)
    assert fixed.recommended
    assert value(fixed, "sensitivity") > 0.9
    assert "old_threshold=0.3" in finding(fixed)["advice"]


@pytest.mark.long
@pytest.mark.parametrize("remove", ["site", ()])
def test_a_model_that_relies_on_nothing_keeps_its_weights_its_name_and_its_threshold(remove):
    fixed = repaired(network(dot=0), world(1200, CORRELATED), remove=remove, threshold=0.4)
    assert (fixed.recommended, fixed.threshold, list(fixed.verdicts)) == (False, 0.4, ["model"])
    assert has_weights_of(fixed.model, network(dot=0))
    assert "No repair is recommended, and “model” is unchanged" in repr(fixed)


@pytest.mark.long
@pytest.mark.parametrize("name", ["refit", "erase", "fine_tune", "group_dro"])
def test_each_method_lowers_the_reliance(name):
    module = network()
    # Small features let the few steps of a test move the weights.
    module[0].register_forward_hook(lambda *call: call[2] * 100)
    module[1].weight.data /= 100
    fixed = repaired(module.requires_grad_(False), world(2400, CORRELATED), methods=name)
    assert method(fixed) == name
    assert abs(true_reliance(fixed.model, fixed.threshold)) < 0.15
    assert not any(
        own.requires_grad for model in (module, fixed.model) for own in model.parameters()
    )


@pytest.mark.long
@pytest.mark.parametrize("in_negatives", [0.08, 0])
def test_another_shortcut_that_a_repair_learns_is_balanced_too_or_else_fails_it(in_negatives):
    """The model follows the background. Its new last layer learns the correlated dot."""
    known, module = world(1200, (in_negatives, 0.8)), network(dot=0)
    attributes = pd.DataFrame({"dot": known.cued, "site": known.groups % 2})
    known.images[known.groups % 2 == 0, 24:] += 20
    module[1].weight.data[1, 2], module[1].bias.data[1] = 1, -11.5
    fixed = repaired(module, known, attributes)
    if in_negatives:
        assert "balance=['site', 'dot']" in finding(fixed)["advice"]
        assert abs(fixed.model[1].weight.diff(dim=0)[0, 1]) < 0.15
    else:
        assert finding(fixed)["verdict"] == "fail"
        assert "decisions now follow dot" in finding(fixed)["reason"]
        assert has_weights_of(fixed.model, module)


def test_a_dependence_that_no_listed_method_fits_is_not_denied():
    fixed = repaired(network(), world(shares=CORRELATED), methods="augment")
    assert "shows a dependence" in finding(fixed)["reason"]


@pytest.mark.long
@pytest.mark.parametrize("in_positives", [0, 0.005, 0.03])
def test_a_site_with_next_to_no_positives_is_repaired_by_what_it_has(in_positives):
    fixed = repaired(network(dot=-1), world(1200, (0.6, in_positives)))
    assert true_reliance(network(dot=-1), 0.5) < -0.3
    assert abs(true_reliance(fixed.model, fixed.threshold)) < 0.08


def test_a_last_layer_without_a_bias_is_repaired_and_gets_none():
    module = network()
    module[1].bias = None
    fixed = repaired(module, world(1200, CORRELATED))
    assert list(fixed.model.state_dict()) == ["1.weight"]
    assert abs(true_reliance(fixed.model, fixed.threshold)) < 0.06
    assert value(fixed, "sensitivity") > 0.7


@pytest.mark.long
def test_three_classes_are_repaired_without_a_threshold():
    known, module = world(1500, (0.1, 0.3, 0.6), classes=3), network(outputs=3)
    module[1].weight.data[0, 0], module[1].bias.data[[0, 2]] = -1, torch.tensor([0.0, -3])
    fixed = repaired(module, known)
    assert (fixed.recommended, fixed.threshold) == (True, None)
    worlds = [world(3000, (share,) * 3, classes=3) for share in (0, 1)]
    before, after = (
        np.ptp([np.mean(scores(model, own).argmax(axis=1) == 2) for own in worlds])
        for model in (module, fixed.model)
    )
    assert after < 0.06 < 0.2 < before


@pytest.mark.long
def test_each_task_of_a_multi_label_model_is_repaired_or_left_by_itself():
    known, head = world(1200, CORRELATED), nn.Linear(3, 3)
    head.weight.data, head.bias.data = (
        torch.tensor([[1.0, 0, 0], [1, 1, 0], [1, 0, 0]]),
        torch.zeros(3),
    )
    labels = pd.DataFrame({"fair": known.labels, "cued": known.labels, "rare": known.labels})
    labels["cued"] = labels["cued"].mask(known.groups % 10 == 0)
    labels["rare"] = labels["rare"].mask(known.groups > 40)
    fixed = repaired(nn.Sequential(Measures(), head), replace(known, labels=labels), threshold=0.5)
    weights = fixed.model[1].weight.data
    assert torch.equal(weights[[0, 2]], head.weight.data[[0, 2]])
    assert abs(weights[1, 1] / weights[1, 0]) < 0.1
    assert fixed.threshold["fair"] == fixed.threshold["rare"] == 0.5 != fixed.threshold["cued"]
    verdicts = fixed.findings.query("check == 'repair'").set_index("task")["verdict"].to_dict()
    assert verdicts == {"fair": "inconclusive", "cued": "pass", "rare": "inconclusive"}
    assert "Only 4" in fixed.unexamined.query("task == 'rare'")["what"].str.cat()
    assert "cued: We recommend" in fixed.render(fixed)


@pytest.mark.parametrize(
    ("known", "options", "words"),
    [
        (world(shares=(0, 1)), {}, "“1” with site A, “0” with site B"),
        (world(120, CORRELATED), {}, "Only 60 labelled images"),
        (world(), {"remove": "sites"}, "cannot remove 'sites'. Did you mean 'site'"),
        (world(), {"remove": "gamma=-1"}, "cannot remove 'gamma=-1'"),
        (world(), {"remove": "background"}, "needs masks"),
        (world(), {"remove": "hidden-1"}, "found no candidate hidden-1"),
        (world(), {"methods": "magic"}, "methods"),
        (world(), {"remoev": "site"}, "no argument `remoev`"),
    ],
)
def test_what_cannot_be_repaired_is_named(known, options, words):
    with pytest.raises(AuditError, match=words):
        repaired(network(), known, **options)


def test_it_shows_the_model_each_image_once_and_the_new_model_its_test_half():
    module, shown = network(), []
    module.register_forward_pre_hook(lambda _, given: shown.append(len(given[0])))
    assert repaired(module, world(2000, CORRELATED)).recommended
    assert sum(shown) < 1.5 * 2000 + 300
