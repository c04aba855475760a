import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from worlds import CORNER, network, world

from shortcut_audit.audits.repair.checks import repair_finding
from shortcut_audit.audits.repair.config import Repair
from shortcut_audit.audits.repair.repair import Repairer, Shortcuts
from shortcut_audit.audits.repair.splits import Splits, Strata
from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import TorchClassifier

CORRELATED = (0.1, 0.6)


def samples_of(known):
    columns = {"label": known.labels, "class_name": known.labels.astype(str), "split": "test"}
    columns |= {"sample_id": np.arange(len(known.labels)).astype(str), "group_id": known.groups}
    return pd.DataFrame(columns | {"site": np.where(known.cued, "B", "A")}).astype(
        {"group_id": str}
    )


def classifier_of(module, classes=2):
    names = list(map(str, range(classes)))
    return TorchClassifier(module, Description("own.py:net", 0, names, 32, 1, [0], [1]))


def add_dot(batch, rows):
    batch = batch.clone()
    batch[CORNER] = 230 / 255
    return batch


def repaired(classifier, known, names=("site",), point=(0.25, 0.25), shortcuts=None, **settings):
    splits = Splits.of(samples_of(known), divides=True, is_trained=False)
    shortcuts = replace(shortcuts or Shortcuts({}, {}, {}), levels=splits.levels(names))
    given = splits, shortcuts, Repair(**{"trials": 3} | settings), point, 0.1, 0
    return Repairer("m-repaired", classifier, known.images[:, None], *given).repair()


def scores(classifier, known):
    return predict(classifier, Condition(known.images[:, None], np.arange(len(known.labels))))


def true_reliance(classifier, threshold):
    without, with_it = (scores(classifier, world(shares=(s, s)))[:, 1] for s in (0, 1))
    return (with_it >= threshold).mean() - (without >= threshold).mean()


def value(results, metric, model, **keys):
    rows = results.summary.query("metric == @metric and model == @model")
    (found,) = rows[(rows[list(keys)] == pd.Series(keys)).all(axis=1)]["value"].head(1)
    return found


@pytest.fixture(scope="module")
def mended():
    known, classifier = world(1200, CORRELATED), classifier_of(network())
    return known, classifier, repaired(classifier, known)


def test_the_repaired_model_ignores_the_cue_and_ranks_balanced_images_better(mended):
    _, classifier, results = mended
    assert true_reliance(classifier_of(network()), results.recipe.control_threshold) > 0.4
    assert abs(true_reliance(classifier, results.recipe.threshold)) < 0.06
    balanced = world(shares=(0.5, 0.5))
    before, after = (
        roc_auc_score(balanced.labels, scores(own, balanced)[:, 1])
        for own in (classifier_of(network()), classifier)
    )
    assert after > before + 0.05
    assert value(results, "untied_auc", "change") > 0 > value(results, "auc", "change")
    assert repair_finding("m", results, 0.1).verdict == "pass"

    # Site A lacks the cue, so the control's dependence on it is negative.
    for left, words in ((-0.3, "not removed"), (0.3, "the other way")):
        summary = results.summary.copy()
        largest = summary.eval("is_largest and model == 'm-repaired'")
        summary.loc[largest, ["low", "value", "high"]] = left - 0.05, left, left + 0.05
        assert words in repair_finding("m", replace(results, summary=summary), 0.1).reason


def test_its_summary_is_the_saved_models_own_scores_on_patients_that_took_no_part(mended):
    known, classifier, results = mended
    splits = Splits.of(samples_of(known), divides=True, is_trained=False)
    assert not set(splits.development["group_id"]) & set(splits.test["group_id"])
    assert len(splits.development) == len(splits.test) == 600
    judged = splits.test.assign(p=scores(classifier, known)[splits.test.index, 1])
    area = roc_auc_score(judged["label"], judged["p"])
    assert value(results, "auc", "m-repaired") == pytest.approx(area)
    passed = judged.query("site == 'B' and label == 0")["p"] < results.recipe.threshold
    assert value(results, "specificity", "m-repaired", level="B") == pytest.approx(passed.mean())


def test_the_judged_images_change_neither_the_weights_nor_the_threshold(mended):
    known, classifier, results = copy.deepcopy(mended)
    judged = Splits.of(samples_of(known), divides=True, is_trained=False).test.index
    known.labels[judged], known.images[judged] = 1 - known.labels[judged], known.images[judged] // 2
    again = classifier_of(network())
    other = repaired(again, known)
    assert other.recipe == results.recipe
    assert torch.equal(again.network[1].weight, classifier.network[1].weight)


def test_its_probabilities_have_the_real_prevalence():
    known, classifier = world(3000, CORRELATED), classifier_of(network())
    kept = (known.labels == 0) | (np.arange(3000) % 4 == 0)
    rare = replace(known, **{name: values[kept] for name, values in vars(known).items()})
    results = repaired(classifier, rare)
    assert scores(classifier, rare)[:, 1].mean() == pytest.approx(rare.labels.mean(), abs=0.03)
    assert results.recipe.threshold < 0.35


def test_a_declared_threshold_keeps_its_operating_point():
    results = repaired(classifier_of(network()), world(1200, CORRELATED), point=0.1)
    assert results.recipe.control_threshold == pytest.approx(0.1, abs=0.01)
    assert value(results, "sensitivity", "m-repaired") > 0.9


def test_a_model_that_relies_on_nothing_keeps_its_weights_and_none_is_recommended():
    classifier = classifier_of(network(dot=0))
    results = repaired(classifier, world(1200, CORRELATED))
    assert torch.equal(classifier.network[1].weight, network(dot=0)[1].weight)
    assert results.recipe.outcome == "nothing to repair"
    assert "No repair is recommended" in repair_finding("m", results, 0.1).reason


@pytest.mark.parametrize("kind", ["edits", "counterfactuals"])
def test_an_edit_is_repaired_without_any_column(kind):
    known, classifier = world(shares=(0, 0)), classifier_of(network())
    versions = [Condition(known.images[:, None], np.arange(640), edit) for edit in (None, add_dot)]
    given = ({"dot": add_dot}, {}) if kind == "edits" else ({}, {"dot": versions})
    results = repaired(classifier, known, names=[], shortcuts=Shortcuts({}, *given))
    assert results.recipe.method == "augment"
    assert abs(true_reliance(classifier, results.recipe.threshold)) < 0.03
    assert ("rate_change" in set(results.summary["metric"])) == (kind == "edits")


@pytest.mark.parametrize("method", ["refit", "erase", "fine_tune", "group_dro"])
def test_each_method_lowers_the_reliance(method):
    module = network()
    # Small features let the few steps of a test move the weights.
    module[0].register_forward_hook(lambda *call: call[2] * 100)
    module[1].weight.data /= 100
    classifier = classifier_of(module)
    results = repaired(
        classifier, world(1200, CORRELATED), methods=method, fine_tuning_trials=1, epochs=8
    )
    assert results.recipe.method == method
    assert abs(true_reliance(classifier, results.recipe.threshold)) < 0.15


def test_a_marker_that_real_images_carry_too_is_not_kept_for_its_auc():
    classifier = classifier_of(network())
    edits = Shortcuts({}, {"dot": add_dot}, {})
    results = repaired(classifier, world(1200, CORRELATED), names=[], shortcuts=edits)
    assert abs(true_reliance(classifier, results.recipe.threshold)) < 0.05


@pytest.mark.parametrize("in_negatives", [0.08, 0])
def test_another_shortcut_that_a_repair_learns_is_balanced_too_or_else_fails_it(in_negatives):
    """The model follows the background. Its new last layer learns the correlated dot."""
    known, module = world(1200, (in_negatives, 0.8)), network(dot=0)
    site, known.cued = pd.Categorical(np.where(known.cued, "B", "A")), known.groups % 2 == 0
    known.images[known.cued, 24:] += 20
    module[1].weight.data[1, 2], module[1].bias.data[1] = 1, -11.5
    results = repaired(classifier_of(module), known, shortcuts=Shortcuts({}, {}, {}, {"dot": site}))
    finding = repair_finding("m", results, 0.1)
    if in_negatives:
        assert results.recipe.attributes == ["site", "dot"]
        assert abs(module[1].weight.diff(dim=0)[0, 1]) < 0.15
    else:
        assert finding.verdict == "fail"
        assert "decisions now follow dot" in finding.reason


def test_a_dependence_that_no_listed_method_fits_is_not_denied():
    results = repaired(classifier_of(network()), world(shares=CORRELATED), methods="augment")
    assert "shows a dependence" in repair_finding("m", results, 0.1).reason


@pytest.mark.parametrize("in_positives", [0, 0.005, 0.03])
def test_a_site_with_next_to_no_positives_is_repaired_by_what_it_has(in_positives):
    classifier = classifier_of(network(dot=-1))
    results = repaired(classifier, world(1200, (0.6, in_positives)))
    assert true_reliance(classifier_of(network(dot=-1)), 0.5) < -0.3
    assert abs(true_reliance(classifier, results.recipe.threshold)) < 0.08
    assert repair_finding("m", results, 0.1).verdict == "pass"


def test_a_last_layer_without_a_bias_is_repaired_and_gets_none():
    known, module = world(1200, CORRELATED), network()
    module[1].bias = None
    classifier = classifier_of(module)
    results = repaired(classifier, known)
    assert list(module.state_dict()) == ["1.weight"]
    assert abs(true_reliance(classifier, results.recipe.threshold)) < 0.06
    test = Splits.of(samples_of(known), divides=True, is_trained=False).test
    flagged = (
        scores(classifier, known)[test.index[test["label"] == 1], 1] >= results.recipe.threshold
    )
    assert value(results, "sensitivity", "m-repaired") == pytest.approx(flagged.mean())
    assert flagged.mean() > 0.7


@pytest.mark.parametrize("unseen", [40, 400])
def test_images_that_the_old_model_was_trained_on_take_no_part(unseen):
    samples = samples_of(world(1600))
    samples["split"] = np.repeat(["train", "val", "test"], [1000 - unseen, unseen, 600])
    leaked = samples["sample_id"][(samples["split"] == "train") | (samples.index >= 1590)]
    splits = Splits.of(samples, False, False, leaked=leaked)
    assert not {*splits.development["sample_id"], *splits.test["sample_id"]} & set(leaked)
    assert [len(splits.development), len(splits.test)] == (
        [400, 590] if unseen == 400 else [296, 294]
    )


def test_three_classes_are_repaired_without_a_threshold():
    known, module = world(1500, (0.1, 0.3, 0.6), classes=3), network(outputs=3)
    module[1].weight.data[0, 0], module[1].bias.data[2] = -1, -3
    results = repaired(classifier_of(module, 3), known)
    assert results.recipe.threshold is None
    gaps = [abs(value(results, "difference", m, class_name="2")) for m in ("control", "m-repaired")]
    assert gaps[1] < 0.06 < 0.2 < gaps[0]


@pytest.mark.parametrize(
    ("known", "words"),
    [
        (world(shares=(0, 1)), "“1” with site A, “0” with site B"),
        (world(120, CORRELATED), "Only 60 labelled images"),
    ],
)
def test_an_empty_cell_or_too_few_images_are_named(known, words):
    with pytest.raises(AuditError, match=words):
        repaired(classifier_of(network()), known)


def test_a_suspect_with_an_empty_cell_is_left_out_and_an_overlapping_one_is_not_repeated():
    samples = samples_of(world(shares=CORRELATED))
    samples["hidden-1"] = samples["hidden-2"] = samples["hidden-4"] = samples["site"]
    samples["hidden-3"] = samples["class_name"]
    candidates = pd.DataFrame({"candidate": [f"hidden-{n}" for n in (1, 2, 3, 4)]})
    candidates["overlaps"], candidates["is_suspect"] = [None, "hidden-1", None, None], [1, 1, 1, 0]
    splits = Splits.of(samples, divides=True, is_trained=False)
    levels, left_out = splits.suspected_levels(candidates.astype({"is_suspect": bool}))
    assert list(levels) == ["hidden-1"]
    assert "with hidden-3" in left_out[0]


def test_what_discovery_searched_is_never_tested_on_and_a_trained_model_is_chosen_on_validation():
    samples = samples_of(world())
    searched = samples["sample_id"][samples.index % 8 < 2]
    assert set(searched) < set(Splits.of(samples, True, False, searched).development["sample_id"])
    samples["split"] = np.repeat(["train", "val", "test"], [400, 100, 140])
    splits = Splits.of(samples, divides=False, is_trained=True)
    (held_out,) = splits.folds(cross_validates=True)
    assert set(splits.development["split"][held_out]) == {"val"}
    assert len(splits.test) == 140


def test_the_weights_give_every_class_the_same_mix_of_two_attributes():
    random = np.random.default_rng(0)
    labels = (random.random(2000) < 0.2).astype(int)
    levels = {name: pd.Categorical(random.random(2000) < 0.2 + 0.5 * labels) for name in "ab"}
    weights = Strata(["0", "1"], labels, np.arange(2000), levels).weights
    for own in levels.values():
        table = pd.crosstab(own, labels, weights, aggfunc="sum")
        assert table[0].tolist() == pytest.approx(table[1].tolist(), abs=1e-4)


def test_it_shows_the_model_each_image_once_and_as_many_edited_ones():
    classifier, shown = classifier_of(network()), []
    classifier.register_forward_pre_hook(lambda _, given: shown.append(len(given[0])))
    edits = Shortcuts({}, {"dot": add_dot, "again": add_dot}, {})
    repaired(classifier, world(shares=CORRELATED), shortcuts=edits)
    assert sum(shown) <= 2 * 640 + 32
