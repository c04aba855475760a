import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Killed, assert_resumes, banded_images, counted, workspace
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shortcut_audit.models.config import Network, Training
from shortcut_audit.models.torch_classifier import new_classifier
from shortcut_audit.models.training import Examples, train

SAMPLES, _, IMAGES = banded_images()
SAMPLES = SAMPLES.assign(label=(SAMPLES["site"] == "B").astype("Int64"))


def trained(images=IMAGES, device="cpu", **settings):
    classifier = new_classifier(Network(width=4), "ab", images.shape, 0).to(device)
    # Dropout draws from torch's own generator.
    classifier.network = torch.nn.Sequential(torch.nn.Dropout(0.1), classifier.network)
    examples = (Examples.of(SAMPLES, split, images) for split in ("train", "val"))
    history = train(classifier, *examples, Training(**{"epochs": 4} | settings), 0)
    return {key: own.cpu() for key, own in classifier.state_dict().items()} | dict(history.items())


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [
        {"augment": {"flip": True, "noise": 0.1}, "steps_per_epoch": 7},
        {"head_epochs": 2, "schedule": "plateau", "patience": 1, "monitor": "auc"},
        {"adversarial": {}, "balanced": False},
    ],
)
def test_training_goes_on_after_a_kill_as_if_there_had_been_none(settings, tmp_path):
    assert_resumes(lambda images: trained(images, **settings), IMAGES, tmp_path)


def test_a_devices_own_random_state_goes_on_too(tmp_path, device):
    settings = {"epochs": 2, "steps_per_epoch": 4}
    assert_resumes(lambda images: trained(images, device, **settings), IMAGES, tmp_path, [0.3])


def test_a_damaged_checkpoint_is_not_believed(tmp_path, caplog):
    with pytest.raises(Killed), workspace(tmp_path):
        trained(counted(IMAGES, 30))
    content = bytearray((file := tmp_path / "scratch/classifier.pt").read_bytes())
    content[len(content) // 2 :: 97] = bytes(len(content[len(content) // 2 :: 97]))
    file.write_bytes(content)
    with workspace(tmp_path):
        found = trained()
    assert "is damaged" in caplog.text
    assert list(found["train_loss"]) == list(trained()["train_loss"])


def test_mixed_precision_learns_as_well_and_a_cpu_does_not_choose_it():
    full, auto, mixed = (trained(precision=own, epochs=8) for own in ("full", "auto", "mixed"))
    assert list(auto["train_loss"]) == list(full["train_loss"]) != list(mixed["train_loss"])
    assert mixed["val_auc"].iloc[-1] == 1


def from_csv(logs):
    return pd.read_csv(logs / "classifier.csv").query("metric == 'train_loss'")["value"]


def from_tensorboard(logs):
    events = EventAccumulator(str(logs / "classifier")).Reload()
    return [event.value for event in events.Scalars("train_loss")]


def from_wandb(logs):
    """Its offline file holds each number as text."""
    (file,) = logs.glob("wandb/offline-run-*/*.wandb")
    return [
        loss for loss in trained()["train_loss"] if json.dumps(loss).encode() in file.read_bytes()
    ]


@pytest.mark.parametrize(
    ("kind", "read"), [("csv", from_csv), ("tensorboard", from_tensorboard), ("wandb", from_wandb)]
)
def test_each_log_has_the_loss_of_every_epoch(kind, read, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    with workspace(tmp_path, kind, 1000):
        history = trained()
    np.testing.assert_allclose(read(tmp_path / "logs"), history["train_loss"], rtol=1e-6)


def test_no_log_and_a_short_training_leave_no_file(tmp_path):
    with workspace(tmp_path, "none", 1000):
        trained()
    assert not list(tmp_path.iterdir())
