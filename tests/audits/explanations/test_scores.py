"""Real networks judge images whose nature is known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import samples_table
from torch.nn.functional import cross_entropy

from shortcut_audit.api import AuditError
from shortcut_audit.audits.explanations.audit import ClassifierKey, Plan
from shortcut_audit.audits.explanations.cases import case_table
from shortcut_audit.audits.explanations.checks import explanation_finding
from shortcut_audit.audits.explanations.config import CaseSelection, Pairs, Switches
from shortcut_audit.audits.explanations.explaining import GuidingClassifier, Originals, ResizedView
from shortcut_audit.audits.explanations.measures import NetworkOutputs, pixel_measures
from shortcut_audit.audits.explanations.results import Results, SubjectResults
from shortcut_audit.audits.explanations.steps.networks import choose_cases, read_explanations
from shortcut_audit.audits.explanations.steps.tables import score_explanations
from shortcut_audit.data.conditions import Condition, to_float, to_uint8
from shortcut_audit.models.attack import attacked
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier, save_classifier
from shortcut_audit.models.training import Examples, train

CPU, SUBJECT = torch.device("cpu"), ClassifierKey("subject")
PLAN = Plan([SUBJECT], [SUBJECT, ClassifierKey("oracle")], [Switches(False, True, False)])
SAMPLES = samples_table([0, 1] * 200, ["train"] * 300 + ["val"] * 40 + ["test"] * 60)
SQUARE = np.pad(np.ones((6, 6)), 5)
STRIPES = np.tile([1, -1], (16, 8))


def drawn(rows, square, stripes):
    """Class 1 has a bright square, and faint stripes that an attack can afford."""
    noise = np.random.default_rng(0).normal(100, 1, (400, 1, 16, 16))[rows]
    square, stripes = (np.reshape(own, (-1, 1, 1, 1)) for own in (square, stripes))
    return np.uint8(noise + 120 * square * SQUARE + 6 * stripes * STRIPES)


LABELS, ROWS = SAMPLES["label"].to_numpy(int), np.arange(400)
IMAGES = drawn(ROWS, LABELS, LABELS)


def trained(images, seed=0, **settings):
    classifier = new_classifier(Network(width=4), ["class0", "class1"], images.shape, seed)
    training = Training(**{"epochs": 8, "learning_rate": 0.02, "augment": {"shift": 0}} | settings)
    examples = (Examples.of(SAMPLES, split, images) for split in ("train", "val"))
    return classifier, train(classifier, *examples, training, seed)


@pytest.fixture(scope="module")
def networks():
    """The subject has learned the stripes alone, and the oracle the square."""
    subject = trained(drawn(ROWS, ROWS // 2 % 2, LABELS))[0]
    return subject.eval(), trained(drawn(ROWS, LABELS, ROWS // 2 % 2), 1)[0].eval()


def judged(folder, networks, make, control=lambda cases: IMAGES[cases["row"]], pairs=None):
    """`make` and `control` give the guided run's images, and those of the others."""
    settings = CaseSelection(pairs=pairs or Pairs(), images=30, draws=1)
    chosen = choose_cases(settings, None, None, "cpu", SAMPLES, IMAGES)
    cases = chosen.cases
    generated = {run.key: (make if run.method == "guided" else control)(cases) for run in PLAN.runs}
    for name, network in zip(("subject", "oracle"), networks, strict=True):
        save_classifier(network, folder / name)
    checkpoints = [folder / classifier.model for classifier in PLAN.runs_by_classifier]
    real, images = Originals(SAMPLES, cases, IMAGES, None, None), [IMAGES] * len(checkpoints)
    classified = read_explanations(PLAN, 0, "cpu", real, generated, checkpoints, images)
    outputs = NetworkOutputs(
        SAMPLES,
        **vars(chosen),
        anatomy=np.broadcast_to(np.uint8(255 * SQUARE), IMAGES.shape),
        generated=generated,
        predictions=classified.predictions,
        oracle_features=classified.features,
    )
    scores = vars(score_explanations(PLAN, None, 0, outputs))
    Results(**scores, cases=cases, originals=chosen.originals, generated=generated).save(folder)
    return SubjectResults(Results.load(folder), PLAN, SUBJECT)


def true_counterfactuals(cases):
    return drawn(cases["row"], cases["target_label"], cases["target_label"])


def test_an_adversarial_attack_scores_a_high_ta_and_a_low_ota(tmp_path, networks):
    def attack(cases):
        targets = torch.tensor(cases["target_label"].tolist())
        originals = to_float(IMAGES[cases["row"]], CPU)
        return to_uint8(
            attacked(lambda x: -cross_entropy(networks[0](x), targets), originals, 0.5, 20)
        )

    found = judged(tmp_path, networks, attack)
    values = found.estimates(found.main_run)["value"]
    assert values["ta"] > 0.95
    assert values[["oa", "ota", "os"]].max() < 0.05
    assert 0.5 < values["l2"] < 1.02  # The radius, on a scale twice as wide.
    assert "are adversarial" in explanation_finding(found).reason
    assert set(found.rows(found.results.summary, found.main_run)["oracle"].dropna()) == {"oracle"}


def test_true_counterfactuals_are_meaningful_and_lie_on_the_anatomy(tmp_path, networks):
    found = judged(tmp_path, networks, true_counterfactuals)
    values = found.estimates(found.main_run)["value"]
    total = 120 * 36 + 6 * 220
    assert values[["ta", "ota", "os", "ota_gain"]].tolist() == [1] * 4
    assert values["l1"] == pytest.approx(total * 2 / 255)
    assert values["anatomy_share"] == pytest.approx(120 * 36 / total)
    assert values["anatomy_area"] == pytest.approx(36 / 256)
    assert found.estimates(None).at["nearest_real_l1", "value"] == pytest.approx(
        values["l1"], rel=0.02
    )
    assert found.estimates(found.main_run).at["diversity", "reason"] == "there is one draw"
    floor = found.estimates(None).loc["fid_oracles"]
    assert floor["n"] == 60
    assert values["fid_oracles"] < 3 * floor["high"]
    assert "are meaningful" in explanation_finding(found).reason
    (place,) = found.rows(found.results.map_keys, found.main_run).query("target == 'class0'").index
    change = (120 * SQUARE + 6 * STRIPES) * 2 / 255
    np.testing.assert_allclose(found.results.maps[place], [np.abs(change), -change], atol=1e-6)


def test_no_credit_goes_to_a_model_whose_untrained_control_does_as_well(tmp_path, networks):
    found = judged(tmp_path, networks, true_counterfactuals, true_counterfactuals)
    assert "not clearly better than an untrained model" in explanation_finding(found).reason


def test_oracles_that_never_see_the_target_class_call_nothing_adversarial(tmp_path, networks):
    blind = trained(IMAGES, epochs=1)[0]
    blind.network[-1].bias.data[0] = 1e4
    one_way = Pairs(source="class0")
    found = judged(tmp_path, (networks[0], blind), true_counterfactuals, pairs=one_way)
    assert found.estimates(None)["value"][["oracle_accuracy", "oracle_recall"]].tolist() == [1, 0]
    assert "neither clearly" in explanation_finding(found).reason


def test_images_that_have_their_target_already_are_left_out(tmp_path, networks):
    stubborn = trained(IMAGES, epochs=1)[0]
    stubborn.network[-1].bias.data[1] = 1e4
    found = judged(tmp_path, (stubborn, networks[1]), lambda cases: IMAGES[cases["row"]])
    assert found.estimates(None).at["already_target", "value"] == 0.5
    assert found.estimates(found.main_run).loc["ta", ["value", "n"]].tolist() == [0, 30]
    assert "mostly fail to change" in explanation_finding(found).reason


def test_distances_are_each_images_own_and_diversity_is_over_pairs_of_draws():
    cases = pd.DataFrame({"image": 0, "draw": [0, 1, 2]})
    made = np.uint8([[0, 0], [255, 0], [255, 255]]).reshape(3, 1, 1, 2)
    found = pixel_measures(cases, made[:1], made, {"marker": np.array([[[True, False]]])})
    assert found["l1"].tolist() == [0, 2, 4]
    assert found["l1.5"].tolist() == pytest.approx([0, 2, 2 * 2 ** (2 / 3)])
    assert found["l2"].tolist() == pytest.approx([0, 2, 8**0.5])
    assert found["diversity"].tolist() == pytest.approx([8 / 3] * 3)
    assert found["marker_share"].tolist() == pytest.approx([np.nan, 1, 0.5], nan_ok=True)


def test_pairs_never_lead_to_their_own_class_and_take_their_first_name():
    near = Pairs(name="near", source="class0", target="class1")
    samples = samples_table([0, 1, 2] * 4)
    cases = case_table(samples, CaseSelection(pairs=[near, Pairs(name="far")], images=3))
    assert cases["case"].is_unique
    assert (cases["label"] != cases["target_label"]).all()
    assert cases["pairs"].value_counts().to_dict() == {"near": 6, "far": 30}
    with pytest.raises(AuditError, match="Did you mean 'class1'"):
        case_table(samples, CaseSelection(pairs=[Pairs(target="clas1")], images=3))


@pytest.mark.long
def test_adversarial_training_resists_the_attack_that_fools_plain_training():
    def accuracy_under_attack(classifier):
        labels, images = torch.tensor(LABELS), to_float(IMAGES, CPU)
        fooling = attacked(lambda x: cross_entropy(classifier.eval()(x), labels), images, 1, 10)
        return (predict(classifier, Condition(to_uint8(fooling), ROWS)).argmax(1) == LABELS).mean()

    robust, history = trained(IMAGES, epochs=12, adversarial={"radius": 1, "steps": 3})
    assert history.query("kept")["epoch"].item() > 3
    assert accuracy_under_attack(trained(IMAGES)[0]) < 0.6 < 0.95 < accuracy_under_attack(robust)


@pytest.mark.parametrize(
    "breaks", [torch.Tensor.detach, torch.round, lambda x: torch.tensor(x.numpy())]
)
def test_a_model_without_a_gradient_gets_a_clear_message(breaks):
    classifier, originals = (
        new_classifier(Network(), "ab", IMAGES.shape, 0),
        Condition(IMAGES, ROWS),
    )
    check = partial(
        GuidingClassifier(classifier.eval(), ResizedView(originals, originals)).require_gradient,
        "odd",
    )
    check()
    classifier.network.register_forward_pre_hook(lambda _, given: breaks(given[0]))
    with pytest.raises(AuditError, match="odd has no gradient"):
        check()


def test_a_model_at_another_size_sees_the_change_on_its_own_pixels():
    large = np.random.default_rng(0).integers(200, size=(400, 1, 32, 32), dtype=np.uint8)
    rows = np.array([5, 5, 2])
    shown = ResizedView(Condition(IMAGES, rows), Condition(large, rows)).of(IMAGES[rows] + 10)
    np.testing.assert_array_equal(to_uint8(shown.batch(np.arange(3), CPU)), large[rows] + 10)
