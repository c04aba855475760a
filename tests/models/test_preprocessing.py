"""Our scores against those of the owner's own pipeline, from real files."""

import json
import runpy
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import samples_table
from networks import settled, tiny
from PIL import Image
from safetensors.torch import save_file
from torchvision import transforms

from shortcut_audit.api import AuditError, load_classifier
from shortcut_audit.core.files import write_text
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import build_array
from shortcut_audit.edits.perturbations import Perturbation
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.models.architectures import fetch_weights
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.models.prediction import outputs_of, predict
from shortcut_audit.pipeline.steps.models import fetch_hub_model, import_model, prepare_images

PHOTOS = Path(find_spec("skimage").origin).with_name("data")
NAMES = ["chelsea.png", "rocket.jpg", "coffee.png", "retina.jpg", "coins.png", "cell.png"]
SCALING = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
TO_INPUT = [transforms.ToTensor(), transforms.Normalize(**SCALING)]
TRANSFORM = """
import numpy as np
from PIL import ImageOps

def prepare(image):
    values = np.float32(ImageOps.autocontrast(image).resize((48, 32))).transpose(2, 0, 1)
    return (values - values.mean()) / values.std()

def plain(image):
    return np.float32(image.resize((32, 32), 2)).transpose(2, 0, 1) / 255
"""


@pytest.fixture(scope="module")
def x_rays(real_data):
    return sorted(real_data.glob("nih-chestxray14/images/*0_000.png"))[:6]


@pytest.fixture(params=["photographs", "x_rays"])
def files(request):
    is_grey = request.param == "x_rays"
    return request.getfixturevalue("x_rays") if is_grey else [PHOTOS / name for name in NAMES]


@pytest.fixture
def few(x_rays):
    """For the large models."""
    return [PHOTOS / NAMES[0], PHOTOS / NAMES[1], *x_rays[:2]]


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """The model as the pipeline's steps leave it, and its array."""
    monkeypatch.chdir(tmp_path)

    def imported(files, resize="squash", **settings):
        model, fetched = ExternalModel(name="own", **settings), None
        source, pixels = Source(root="/"), Pixels(image_size=32, resize=resize)
        listed, images, samples = (
            Path("files"),
            Path("own.npy"),
            samples_table(np.arange(len(files)) % 2),
        )
        write_table(build_array(list(map(str, files)), source, pixels, Path("images.npy")), listed)
        if model.hub:
            write_text(fetch_hub_model(model.hub), fetched := Path("note.txt"))
        zooms = prepare_images(model.preprocessing, source, pixels, listed, images, fetched)
        if model.published:
            fetch_weights(model.published, fetched := Path("published"))
        cohort = Cohort(samples, np.load(images))
        import_model(model, source, pixels, "cpu", cohort, listed, Path("kept"), zooms, fetched)
        return load_classifier("kept"), Condition(np.load(images), np.arange(len(files)))

    return imported


def pictures(files):
    return [Image.open(file).convert("RGB") for file in files]


def batch_of(files, transform):
    return torch.stack([torch.as_tensor(transform(picture)) for picture in pictures(files)])


def saved(form, network, batch):
    with warnings.catch_warnings(action="ignore"):
        if form == "onnx":
            torch.onnx.export(network, (batch[:1],), "m.onnx", dynamo=False)
        elif form == "pt2":
            torch.export.save(torch.export.export(network, (batch,)), "m.pt2")
        else:
            torch.jit.trace(network, batch).save("m.pt")
    return {"weights": f"m.{form}", "output": "logits"}


def assert_same(ours, logits):
    np.testing.assert_allclose(predict(*ours), logits.softmax(dim=1), atol=0.001)


def assert_same_top_classes(ours, logits):
    """Of a model with a thousand."""
    classifier, condition = ours
    found = outputs_of(classifier.outputs, classifier.device, condition).softmax(dim=1)
    np.testing.assert_allclose(found, logits.softmax(dim=1), atol=0.001)
    assert found.max() > 0.1


@pytest.mark.long
@pytest.mark.parametrize(
    ("form", "declared", "steps"),
    [
        ("pt", {}, [transforms.Resize((28, 28))]),
        ("pt2", {"resize": 33}, [transforms.Resize(33), transforms.CenterCrop(28)]),
        ("onnx", {"resize": "crop"}, [transforms.Resize(28), transforms.CenterCrop(28)]),
        (
            "pt",
            {"resize": [31, 40], "interpolation": "bicubic"},
            [transforms.Resize((31, 40), Image.BICUBIC), transforms.CenterCrop(28)],
        ),
    ],
)
def test_a_declared_resize_and_crop(imported, files, form, declared, steps):
    network = tiny(batch := batch_of(files, transforms.Compose([*steps, *TO_INPUT])))
    model = saved(form, network, batch) | {"input": {"size": 28, **SCALING, **declared}}
    assert_same(imported(files, **model), network(batch))


def test_known_scores_that_are_missed_name_the_crop_that_meets_them(imported):
    files, steps = (
        [PHOTOS / name for name in NAMES],
        [transforms.Resize(32), transforms.CenterCrop(28)],
    )
    network = tiny(batch := batch_of(files, transforms.Compose([*steps, *TO_INPUT])))
    known = {f"s{n:04d}.png": float(own[1]) for n, own in enumerate(network(batch).softmax(1)[:3])}
    with pytest.raises(AuditError, match="With `resize: 32, interpolation: bilinear` there"):
        imported(files, **saved("pt", network, batch), input={"size": 28, **SCALING}, known=known)


def test_weights_for_an_architecture(imported, files):
    steps = [transforms.Resize(73), transforms.CenterCrop(64), *TO_INPUT]
    batch = batch_of(files, transforms.Compose(steps))
    network = settled(torchvision.models.resnet18(num_classes=2), batch)
    torch.save(network.state_dict(), "w.pt")
    given = {"size": 64, "resize": 73, **SCALING}
    assert_same(imported(files, arch="resnet18", weights="w.pt", input=given), network(batch))


@pytest.fixture
def nets(imported):
    Path("nets.py").write_text(TRANSFORM)
    return runpy.run_path("nets.py")


def test_a_factory_with_its_owners_function_which_comes_after_the_edits(imported, nets, files):
    network = tiny(batch := batch_of(files, nets["prepare"]))
    Path("nets.py").write_text(f"{TRANSFORM}\nimport torch\nbuild = lambda: torch.jit.load('m.pt')")
    saved("pt", network, batch)
    given = {"transform": "nets.py:prepare"}
    classifier, clean = imported(files, factory="nets.py:build", output="logits", input=given)
    assert_same((classifier, clean), network(batch))
    darker = Condition(clean.images, clean.rows, Perturbation("brightness", 0.7, 0))
    unmoved = network(0.7 * batch).softmax(dim=1) - network(batch).softmax(dim=1)
    moved = predict(classifier, darker) - predict(classifier, clean)
    assert np.abs(moved).mean() < unmoved.abs().mean() / 2


def test_noise_keeps_its_strength_through_a_functions_resize(imported, nets):
    files = [PHOTOS / name for name in NAMES]
    model = saved("pt", tiny(batch := batch_of(files, nets["plain"])), batch)
    classifier, clean = imported(files, **model, input={"transform": "nets.py:plain"})
    noisy = classifier.shown(Condition(clean.images, clean.rows, Perturbation("noise", 0.03, 0)))
    (seen,) = noisy.batch(np.array([0]), classifier.device)
    change = nets["plain"](transforms.ToPILImage()(seen.clamp(0, 1))) - batch[0].numpy()
    assert change.std() == pytest.approx(0.03, rel=0.15)


@pytest.mark.parametrize("resize", ["squash", "crop", "pad"])
def test_a_generated_edit_lands_where_the_model_sees_that_place(imported, resize):
    files = [PHOTOS / name for name in NAMES]
    model = saved("pt", tiny(batch := torch.rand(6, 3, 24, 24)), batch)
    given = {"size": 24, "resize": 32, "mean": [0] * 3, "std": 1}
    classifier, own = imported(files, resize, **model, input=given)
    width, height = Image.open(files[0]).size
    across, down = {"squash": (height / width, 1), "crop": (1, 1), "pad": (height / width,) * 2}[
        resize
    ]
    assert classifier.zooms[0] == pytest.approx([0.75 * across, 0.75 * down], rel=0.03)
    # Taking away the study's whole image leaves only fine detail of the model's.
    originals, batch = np.load("images.npy"), own.batch(own.rows, classifier.device)
    placed, unplaced = (
        StoredCounterfactuals(0 * originals, originals, own.rows, zooms)(batch, own.rows).mean()
        for zooms in (classifier.zooms, None)
    )
    assert placed < unplaced / 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
        ("EfficientNet", {"size": 32, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("MobileViT", {"size": {"shortest_edge": 40}, "crop_size": 32}),
    ],
)
def test_whatever_a_hugging_face_processor_does(imported, files, kind, options):
    import transformers

    torch.manual_seed(0)
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    network = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes))
    processor = getattr(transformers, f"{kind}ImageProcessor")(**options)
    settled(network, batch := processor(pictures(files), return_tensors="pt")["pixel_values"])
    network.classifier[1].weight *= 10
    network.classifier[1].bias -= 20  # Logits from 0 to 1 would be refused.
    for part in (network, processor):
        part.save_pretrained("folder")
    assert_same(imported(files, hub="folder"), network(batch).logits)
    with pytest.raises(AuditError, match=r"Its own pipeline gives 32 px, and `input.size` is 40"):
        imported(files, hub="folder", input={"size": 40})


def hub_folder(processor, outputs=2, **config):
    """Saves a small ResNet with the processor, and returns its outputs for the photographs."""
    import transformers

    torch.manual_seed(0)
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "num_labels": outputs}
    network = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(**sizes, **config)
    )
    photos = pictures(PHOTOS / name for name in NAMES)
    batches = [processor(photo, return_tensors="pt")["pixel_values"] for photo in photos]
    settled(network, torch.cat([batch[..., :24, :24] for batch in batches]))
    network.classifier[1].bias -= 1  # Logits from 0 to 1 would be refused.
    for part in (network, processor):
        part.save_pretrained("folder")
    return network, lambda: torch.cat([network(batch).logits for batch in batches])


@pytest.mark.parametrize("size", [{"shortest_edge": 32}, {"height": 32, "width": 48}])
def test_a_processor_that_gives_no_square_is_used_as_a_transform(imported, size):
    import transformers

    processor = transformers.BitImageProcessor(size=size, do_center_crop=False)
    _, logits = hub_folder(processor)
    classifier, clean = imported(files := [PHOTOS / name for name in NAMES], hub="folder")
    np.testing.assert_allclose(predict(classifier, clean), logits().softmax(dim=1), atol=1e-5)
    darker = Condition(clean.images, clean.rows, Perturbation("brightness", 0.5, 0))
    assert np.abs(predict(classifier, darker) - predict(classifier, clean)).max() > 0.01
    with pytest.raises(AuditError, match="Remove 'mean' from `input`"):
        imported(files, hub="folder", input={"mean": 0})
    declared, _ = imported(files, hub="folder", input={"size": 32, "resize": "crop"})
    assert declared.description.mean == pytest.approx(processor.image_mean)


def test_a_regression_on_the_hub_gets_no_sigmoid(imported):
    import transformers

    processor, files = transformers.ViTImageProcessor(size=32), [PHOTOS / name for name in NAMES]
    network, outputs = hub_folder(processor, 1, problem_type="regression")

    def spread(low, high):
        head = network.classifier[1]
        head.weight *= (high - low) / np.ptp(outputs().numpy())
        head.bias += low - outputs().min()
        network.save_pretrained("folder")
        return outputs()[:, 0]

    scores = spread(0.1, 0.9)
    assert predict(*imported(files, hub="folder"))[:, 1] == pytest.approx(scores, abs=1e-3)
    scores = spread(-0.1, 1.1)
    with pytest.raises(AuditError, match=r"It is a regression.*`output: probabilities` to clip"):
        imported(files, hub="folder")
    clipped = predict(*imported(files, hub="folder", output="probabilities"))
    assert clipped[:, 1] == pytest.approx(scores.clamp(0, 1), abs=1e-3)


@pytest.mark.long
def test_the_real_resnet_50_of_the_hub(imported, few):
    import transformers

    owners = transformers.pipeline("image-classification", name := "microsoft/resnet-50")
    answers = owners(pictures(few), top_k=1000, function_to_apply="none")
    labels = owners.model.config.id2label
    by_name = [{own["label"]: own["score"] for own in answer} for answer in answers]
    ours = imported(few, hub=name, head=[281, 657])
    logits = owners.model(**owners.image_processor(pictures(few), return_tensors="pt")).logits
    assert_same_top_classes(ours, logits.detach())
    assert_same(ours, torch.tensor([[own[labels[281]], own[labels[657]]] for own in by_name]))


@pytest.mark.long
@pytest.mark.parametrize(
    "model",
    [{"arch": "resnet18.a1_in1k", "weights": "published"}, {"hub": "timm/resnet18.a1_in1k"}],
)
def test_a_published_timm_model(imported, few, model):
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    ours = imported(few, **model, head=[281, 657])
    assert_same_top_classes(ours, network(batch_of(few, transform)))


@pytest.mark.long
def test_torchxrayvisions_own_crop_resizes_and_operating_points(imported, few):
    import torchxrayvision as xrv

    crop, resize = xrv.datasets.XRayCenterCrop(), xrv.datasets.XRayResizer(96)
    greys = [np.asarray(picture.convert("L"))[None] for picture in pictures(few)]
    batch = torch.tensor(np.array([resize(crop(xrv.utils.normalize(own, 255))) for own in greys]))
    network = xrv.models.DenseNet(num_classes=18)
    network.input_resolution = 224
    settled(network, batch).op_threshs = torch.linspace(0.1, 0.6, 18)
    network.classifier.weight *= 10
    save_file(network.state_dict(), "w.safetensors")
    model = {"arch": "xrv/densenet121-res224-all", "weights": "w.safetensors", "head": "Effusion"}
    found = predict(*imported(few, **model, input={"size": 96}))[:, 1]
    np.testing.assert_allclose(found, network(batch)[:, 7], atol=0.001)


def test_one_mean_does_not_turn_a_colour_model_grey(imported):
    class Normalising(torch.nn.Module):
        def forward(self, images):
            return images - torch.tensor(SCALING["mean"]).view(3, 1, 1)

    network, files = tiny(batch := torch.rand(6, 3, 24, 24)), [PHOTOS / name for name in NAMES]
    given = {"input": {"size": 24, "mean": 0, "std": 1}}
    with pytest.raises(AuditError, match=r"Set `input\.channels: 3`"):
        imported(files, **saved("pt", network, batch), **given)
    with pytest.raises(AuditError, match="runs on one channel and on three"):
        imported(files, **saved("pt", torch.nn.Sequential(Normalising(), network), batch), **given)


def test_a_fine_tuned_timm_model_as_timm_saves_it(imported):
    network = timm.create_model("test_resnet", num_classes=2)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    settled(network, batch := batch_of(files := [PHOTOS / name for name in NAMES], transform))
    torch.nn.init.normal_(network.fc.weight)
    timm.models._hub.save_for_hf(network, "folder", safe_serialization=True)
    assert_same(imported(files, hub="folder"), network(batch))

    config = json.loads((file := Path("folder/config.json")).read_text())
    file.write_text(json.dumps(config | {"label_names": {1: "class0", 0: "class1"}}))
    assert_same(imported(files, hub="folder"), network(batch).flip(1))
    multi_label = {"label_names": ["Edema", "Mass"], "problem_type": "multi_label_classification"}
    file.write_text(json.dumps(config | multi_label))
    found = predict(*imported(files, hub="folder", head="Mass"))[:, 1]
    assert found == pytest.approx(network(batch)[:, 1].sigmoid(), abs=1e-3)
