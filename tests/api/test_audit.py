import copy

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from shortcut_audit.api import AuditError, audit
from shortcut_audit.edits.config import Perturbations

COUNT, RANDOM = 160, np.random.default_rng(0)
LABELS = np.arange(COUNT) // (COUNT // 2)
SITES = pd.DataFrame({"site": list("AB") * (COUNT // 2)})
# The label is a bright centre.
IMAGES = RANDOM.integers(40, 80, (COUNT, 20, 20), np.uint8)
IMAGES[:, 6:14, 6:14] += (30 * LABELS + RANDOM.integers(40, size=COUNT)).astype(np.uint8)[
    :, None, None
]
NO_PERTURBATION = {kind: [] for kind, _ in Perturbations()}
QUICK = {"perturbations": NO_PERTURBATION | {"gamma": [0.9]}, "progress": False}
QUICK["markers"] = [{"kind": "corner", "size": 0.2}]


def centre(batch):
    """One logit, from the middle of an image of any size."""
    height, width = batch.shape[-2:]
    middle = batch[..., 2 * height // 5 : 3 * height // 5, 2 * width // 5 : 3 * width // 5]
    return 40 * (middle.mean(dim=(1, 2, 3)) - 95 / 255)


def corner(batch):
    return centre(batch) + 100 * (batch[..., :5, -5:].amax(dim=(1, 2, 3)) - 0.5).relu()


def audited(model=centre, images=IMAGES, labels=LABELS, **options):
    return audit(model, images, labels, **{"attributes": SITES} | QUICK | options)


def overall(result, metric):
    rows = result.summary.query("metric == @metric and attribute.isna()")
    return rows["value"].tolist()


def verdict(result, check):
    return result.findings.set_index("check").at[check, "verdict"]


@pytest.fixture(scope="module")
def plain():
    return audited()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (root / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / f"{label}/{number:03d}.png")
    return root


@pytest.mark.long
def test_its_scores_are_the_models_and_a_marker_that_sways_it_fails_it(plain, tmp_path):
    logits = centre(torch.from_numpy(IMAGES)[:, None] / 255)
    assert overall(plain, "auc") == pytest.approx([roc_auc_score(LABELS, logits)])
    assert overall(plain, "sensitivity") == pytest.approx(
        [(logits[LABELS == 1] >= 0).numpy().mean()]
    )
    assert verdict(plain, "marker") == "pass"

    swayed = audited(corner)
    assert swayed.verdict == verdict(swayed, "marker") == "fail"
    swayed.save(tmp_path / "report.html")
    assert 'alt="With the marker corner, example 1"' in (tmp_path / "report.html").read_text()


def as_paths(folder):
    return {"images": pd.Series(sorted(folder.rglob("*.png")))}


def normalised(folder):
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)])
    dataset = Subset(ImageFolder(folder, steps), range(COUNT))
    return {"images": dataset, "model": lambda batch: centre(batch / 4 + 0.5)}


FORMS = {
    "channels last": lambda _: {"images": IMAGES[..., None]},
    "a tensor dataset": lambda _: {
        "images": TensorDataset(torch.from_numpy(IMAGES)[:, None] / 255, torch.from_numpy(LABELS)),
        "labels": torch.from_numpy(LABELS),
    },
    "paths": as_paths,
    "paths and a transform": lambda f: as_paths(f) | {"transform": transforms.ToTensor()},
    "a dataset that normalises": normalised,
    "the dataset's transform again": lambda f: {
        "images": ConcatDataset([ImageFolder(f, transforms.ToTensor())]),
        "transform": transforms.ToTensor(),
    },
    "opaque RGBA": lambda _: {"images": np.stack([IMAGES] * 3 + [IMAGES | 255], axis=-1)},
    "probabilities": lambda _: {"model": lambda batch: centre(batch).sigmoid().numpy()},
    "two logits": lambda _: {"model": lambda b: torch.stack([0 * centre(b), centre(b)], 1)},
    "a model for colour": lambda _: {"model": lambda b: centre(b[:, [2]])},
}


@pytest.mark.long
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_images_and_outputs_gives_the_same_findings(form, folder, plain):
    # Rounding in a transform breaks ties, which moves an AUC in its last printed digit.
    results = audited(**FORMS[form](folder)), plain
    found, expected = (result.findings.drop(columns="reason") for result in results)
    pd.testing.assert_frame_equal(found, expected, atol=2e-3)


@pytest.mark.long
@pytest.mark.parametrize(
    ("images", "steps"),
    [
        (IMAGES.repeat(2, axis=1).repeat(3, axis=2), [transforms.Resize((20, 20))]),
        (
            IMAGES.repeat(2, axis=1).repeat(3, axis=2),
            [transforms.Resize(23), transforms.CenterCrop(20)],
        ),
        (IMAGES, [transforms.CenterCrop(12), transforms.Resize(20)]),
    ],
)
def test_a_marker_reaches_a_model_through_any_resize_and_crop(images, steps):
    transform = transforms.Compose([*steps, transforms.ToTensor()])
    results = (audited(m, images, transform=transform, edited_images=80) for m in (centre, corner))
    assert [verdict(result, "marker") for result in results] == ["pass", "fail"]


def test_an_audit_takes_bands_and_counts_the_images_without_a_label():
    ages, labels = np.arange(COUNT), np.where(np.arange(COUNT) < 10, np.nan, LABELS)
    result = audited(labels=labels, attributes={"age": {"column": ages, "bins": 40}})
    shares = result.summary.query("metric == 'unlabelled'").set_index("level")["value"]
    assert shares[["under 40", "40 and over"]].tolist() == [0.25, 0]


def test_a_model_may_split_its_batch():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(400, 8), torch.nn.Linear(8, 1))

    def whole(batch):
        return centre(batch) + module(batch)[:, 0]

    expected, found = (
        audited(whole),
        audited(lambda batch: torch.cat([*map(whole, batch.split(7))])),
    )
    assert overall(found, "auc") == pytest.approx(overall(expected, "auc"))


def test_a_transform_may_flatten_the_image():
    result = audited(
        lambda b: centre(b.view(-1, 1, 20, 20)), transform=lambda im: np.ravel(im) / 255
    )
    assert verdict(result, "auc") == verdict(result, "marker") == "pass"


def test_a_transform_for_16_bits_is_refused(tmp_path):
    Image.fromarray(IMAGES[0].astype(np.uint16) * 257).save(file := tmp_path / "deep.png")
    with pytest.raises(AuditError, match="as 8-bit images"):
        audited(images=[file] * COUNT, transform=lambda image: np.array(image)[None] / 65535)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_model_in_training_mode_is_judged_in_evaluation_mode_and_left_as_it_was(wrapped):
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(1296, 2)
    model = nn.Sequential(*layers)
    model[0].eval()
    model[-1].weight.data *= 50
    before, random = copy.deepcopy(model), torch.get_rng_state()
    result = audited((lambda batch: model(batch)) if wrapped else model, output="logits")

    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert all(weights.requires_grad and weights.grad is None for weights in model.parameters())
    assert torch.equal(torch.get_rng_state(), random)
    logits = before.eval()(torch.from_numpy(IMAGES)[:, None] / 255).detach().diff()
    assert overall(result, "auc") == pytest.approx([roc_auc_score(LABELS, logits)])


def test_each_column_of_labels_is_a_task():
    labels = pd.DataFrame({"bright": LABELS, "odd": np.arange(COUNT) // 2 % 2}, dtype=float)
    labels.loc[:9, "bright"] = np.nan
    result = audited(lambda batch: torch.stack([centre(batch)] * 2, 1), labels=labels)
    found = result.findings.query("check == 'auc'").set_index("task")["verdict"]
    assert found.to_dict() == {"bright": "pass", "odd": "fail"}


def test_a_users_edit_has_its_own_finding():
    def glare(batch):
        batch[..., 6:14, 6:14] += 0.2
        return batch

    found = audited(
        edits={"glare": glare, "dim": lambda batch: 0.999 * batch - (batch < 0.2) / 200}
    )
    verdicts = found.findings.query("check == 'custom_edit'").set_index("subject")["verdict"]
    assert verdicts.to_dict() == {"glare": "fail", "dim": "pass"}


def test_training_patients_are_held_against_the_groups():
    patients = np.arange(COUNT) // 2
    listed = range(20), pd.DataFrame({"patient": range(20)}), [999]
    results = (audited(groups=patients, training_groups=seen) for seen in listed)
    assert [verdict(result, "leakage") for result in results] == ["fail", "fail", "pass"]


def test_progress_counts_every_image_that_is_scored(capsys):
    audited(progress=True, edited_images=20, heat_maps=0)
    # One pass, a marker and a perturbation, 16 images that show whether the layout is right, and
    # six that show which layers can be read.
    assert f"{COUNT + 40 + 16 + 6}/{COUNT + 40 + 16 + 6}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": LABELS[1:]}, "160 images, and `labels` has 159 rows"),
        ({"labels": pd.Series(LABELS)[::-1]}, "one index in different orders"),
        (
            {"labels": np.eye(2)[LABELS], "model": lambda b: centre(b)[:, None].repeat(1, 2)},
            "one-hot",
        ),
        ({"labels": np.arange(COUNT) % 3}, "1 output, and `classes` has 3"),
        ({"attributes": ["site"]}, "Give the values themselves"),
        ({"images": IMAGES / 40 - 1.5}, "before they are normalised"),
        ({"images": pd.Series(list(IMAGES))[::-1]}, "one index in different orders"),
        ({"images": DataLoader(IMAGES)}, "is a DataLoader"),
        ({"images": "folder"}, "Give paths"),
        ({"images": ["absent.png"] * COUNT}, "file is missing"),
        ({"model": "model.pt"}, "Give a torch module or a function"),
        ({"model": nn.Linear(3, 2)}, r"fails on a batch of the shape \[8, 1, 20, 20\]"),
        ({"model": lambda batch: centre(batch) / 0 * 0}, "not numbers"),
        ({"model": lambda batch: (centre(batch), batch)}, "returns 2 things"),
        ({"model": lambda batch: 100 * centre(batch).sigmoid()}, "percentages"),
        ({"model": lambda b: torch.stack([centre(b), b[:, 0, 0, 0]], 1).sigmoid()}, "and not to 1"),
        ({"output": "probabilities"}, "not probabilities"),
        (
            {"transform": transforms.Compose([transforms.RandomCrop(12), transforms.ToTensor()])},
            "random transform",
        ),
        ({"edits": {"idle": lambda batch: batch}}, "changes none"),
        ({"edits": {"bytes": lambda batch: 255 * batch}}, "floats from 0 to 1"),
        ({"edits": {"crop": lambda batch: batch[..., 1:]}}, "turns the shape"),
        ({"perturbations": {"rotate": [5]}}, "Did you mean 'rotation'"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(AuditError, match=message):
        audited(**options)
