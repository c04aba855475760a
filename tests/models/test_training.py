from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import samples_table

from shortcut_audit.core.errors import AuditError
from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import new_classifier
from shortcut_audit.models.training import Examples, Order, train

LABELS = np.arange(150) % 3
IMAGES = np.random.default_rng(0).integers(100, size=(150, 1, 32, 32), dtype=np.uint8)
IMAGES += (60 * LABELS).astype(np.uint8).reshape(-1, 1, 1, 1)
SAMPLES = samples_table(LABELS, split=["train"] * 120 + ["val"] * 30)


def trained(seed=0, samples=SAMPLES, arch="small_cnn", **settings):
    """The validation probabilities, the history, and the tensors that each epoch changed."""
    classifier = new_classifier(Network(arch=arch, width=4), "abc", IMAGES.shape, seed)
    examples, validation = (Examples.of(samples, split, IMAGES) for split in ("train", "val"))
    before, changes = deepcopy(classifier.network.state_dict()), []

    def watch():
        now = deepcopy(classifier.network.state_dict())
        changes.append({key for key in now if not torch.equal(now[key], before[key])})
        before.update(now)

    training = Training(**{"learning_rate": 0.01} | settings)
    history = train(classifier, examples, validation, training, seed, watch)
    return predict(classifier, validation.condition), history, changes


def test_training_learns_and_keeps_the_best_epoch():
    probabilities, history, _ = trained()
    assert (probabilities.argmax(axis=1) == LABELS[120:]).all()
    loss = -np.log(probabilities[np.arange(30), LABELS[120:]]).mean()
    assert loss == pytest.approx(history["val_loss"].min())


def test_the_seed_alone_decides_the_result():
    first, again, other = (trained(seed, epochs=1)[0] for seed in (0, 0, 1))
    assert (first == again).all()
    assert not np.allclose(first, other)


def test_a_class_without_training_images_is_refused():
    with pytest.raises(AuditError, match="lack the class 'c'"):
        trained(samples=SAMPLES[SAMPLES["label"] < 2])


@pytest.mark.parametrize(
    ("arch", "head"),
    [("small_cnn", "14"), ("test_vit", "head"), ("torchvision/shufflenet_v2_x0_5", "fc")],
)
def test_a_frozen_model_changes_its_head_alone(arch, head):
    changes = trained(arch=arch, epochs=2, frozen=True)[2]
    assert changes == [{f"{head}.weight", f"{head}.bias"}] * 2


def test_two_stages_train_the_head_and_then_all():
    settings = {"head_epochs": 2, "head_learning_rate": 0.1, "schedule": "constant"}
    _, history, changes = trained(epochs=1, **settings)
    assert [len(changed) for changed in changes] == [2, 2, 26]
    assert history["learning_rate"].tolist() == [0.1, 0.1, 0.01]


def test_the_rate_drops_when_the_monitored_score_stalls():
    _, history, _ = trained(epochs=14, schedule="plateau", patience=3, monitor="auc")
    best = history["val_auc"].idxmax()
    rates = history["learning_rate"][best : best + 8] / history["learning_rate"][best]
    assert rates.tolist() == pytest.approx([1, 1, 1, 1, 0.1, 0.1, 0.1, 0.01])
    assert history.query("kept")["val_auc"].item() == history["val_auc"].max()


@pytest.mark.parametrize(("balanced", "share"), [(True, 0.5), (False, 0.1)])
def test_balanced_sampling(balanced, share):
    examples = Examples.of(samples_table([0] * 90 + [1] * 10, "train"), "train", IMAGES)
    batches = Order(examples.labels, 20, balanced, np.random.default_rng(0))
    assert np.mean([examples.labels[next(batches)] for _ in range(10)]) == share
