import sys

import numpy as np
import pytest
import torch
from helpers import HOME, workspace
from networks import tiny
from studies import run
from torch import nn
from torchvision.transforms import ToTensor
from torchvision.transforms.v2 import Normalize
from worlds import network, world

from shortcut_audit.api import AuditError, audit
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.devices import exact_arithmetic, find_device, resolve_device
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.verification import choose_layout
from shortcut_audit.models.feeding import batches_of
from shortcut_audit.models.prediction import predict

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 3, 16, 16), np.uint8)
ALL, BATCH = Condition(IMAGES, np.arange(12)), torch.from_numpy(IMAGES) / 255
NO_CUDA = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
ON_A_DEVICE = [
    *("tests/models/test_devices.py", "tests/models/test_resuming.py", "tests/models/test_hub.py"),
    *("tests/edits/test_on_a_device.py", "tests/generators/test_mechanisms.py"),
]


@pytest.mark.long
def test_all_that_takes_a_device_runs_on_a_simulated_gpu():
    taking = (file for file in HOME.glob("tests/**/test_*.py") if "device):" in file.read_text())
    assert {str(file.relative_to(HOME)) for file in taking} == set(ON_A_DEVICE)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--device", "simulated"]
    assert " passed" in run([*command, *ON_A_DEVICE], HOME)


class Normalising(nn.Module):
    """Once it is saved, its constants and its cast name the CPU."""

    def __init__(self):
        super().__init__()
        self.normalise, self.body = Normalize([0.1] * 3, [0.9] * 3), tiny(BATCH)

    def forward(self, images):
        return self.body(self.normalise(images.float()))


def external(file):
    scaling = {"size": 16, "channels": 3, "mean": 0, "std": 1}
    definition = Definition(name="m", weights=file, input=scaling, output="logits")
    return ExternalClassifier(definition, ["a", "b"], None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["pt2", "onnx", "pt"])
def test_a_saved_program_moves_with_its_constants(form, tmp_path, device):
    module, file = Normalising().eval(), tmp_path / f"net.{form}"
    if form == "onnx":
        torch.onnx.export(module, (BATCH,), file, dynamo=False)
    elif form == "pt":
        torch.jit.freeze(torch.jit.script(module)).save(file)
    else:
        torch.export.save(torch.export.export(module, (BATCH,)), file)
    classifier = external(file).to(device)
    if form == "pt":
        constants = classifier.network.code_with_constants[1].const_mapping.values()
        assert {constant.device.type for constant in constants} == {device.type}
    # TorchScript loads values into a device's own memory, and the simulated one has none.
    if (form, device.type) != ("pt", "simulated"):
        expected = module(BATCH).softmax(dim=1).numpy()
        assert predict(classifier, ALL) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_the_weights_beside_an_onnx_graph_are_not_copied_into_it(tmp_path, monkeypatch):
    """Protobuf holds at most 2 GB."""
    import onnx
    import onnxruntime

    module, file = nn.Sequential(nn.Flatten(), nn.Linear(768, 99), nn.Linear(99, 2)), "net.onnx"
    torch.onnx.export(module, (BATCH,), tmp_path / file, dynamo=False)
    onnx.save(onnx.load(tmp_path / file), tmp_path / file, save_as_external_data=True, location="w")
    session, sizes = onnxruntime.InferenceSession, []
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda g, *a: sizes.append(len(g)) or session(g, *a)
    )
    found = predict(external(tmp_path / file), ALL)
    assert found == pytest.approx(module(BATCH).softmax(dim=1).detach().numpy(), abs=1e-5)
    assert sizes[0] < (tmp_path / "w").stat().st_size / 100


class Viewing(nn.Module):
    def forward(self, maps):
        return maps.view(len(maps), -1)


class Strided(nn.Module):
    """Reads its input in the order of memory, and so gives other scores in another layout."""

    def forward(self, maps):
        return maps.as_strided([len(maps), 72], [72, 1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flatten", [nn.Flatten, Viewing, Strided])
def test_channels_go_last_only_where_the_scores_stay(flatten, tmp_path):
    (module := tiny(BATCH))[-2] = flatten()
    torch.jit.script(module).save(tmp_path / "net.pt")
    choose_layout(classifier := external(tmp_path / "net.pt"), ALL)
    assert classifier.channels_last == (flatten is nn.Flatten)
    assert predict(classifier, ALL) == pytest.approx(module(BATCH).softmax(1).numpy(), abs=1e-5)


def test_a_gpu_gets_larger_batches(device):
    images = np.zeros((100, 1, 224, 224), np.uint8)
    sizes = [len(batch) for batch in batches_of(Condition(images, np.arange(100)), device)]
    assert sizes == ([10] * 10 if device.type == "cpu" else [80, 20])


@pytest.mark.long
@pytest.mark.parametrize("transform", [None, ToTensor()])
def test_one_call_gives_the_same_findings_on_any_device(transform, device):
    known = world(240)
    given = known.images, known.labels, None, known.groups, transform
    options = {"edited_images": 20, "progress": False, "output": "logits"}
    here, there = (audit(network().to(place), *given, **options) for place in ("cpu", device))
    assert there.findings["verdict"].tolist() == here.findings["verdict"].tolist()
    assert there.tables["candidates"]["value"][0] == pytest.approx(
        here.tables["candidates"]["value"][0], abs=0.02
    )


def precisions():
    parts = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    return [*(part.fp32_precision for part in parts), torch.backends.cudnn.deterministic]


def test_a_job_computes_in_float32_with_deterministic_kernels(tmp_path):
    with workspace(tmp_path) as job:
        resolve_device("cpu")
        assert precisions() == ["ieee", "ieee", True]
        assert not torch.backends.cudnn.allow_tf32
    assert job.device == "the CPU"


def test_a_callers_own_precision_comes_back():
    with exact_arithmetic():
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = True, False
        with exact_arithmetic():
            assert precisions() == ["ieee", "ieee", True]
        assert precisions() == ["tf32", "tf32", False]
        assert torch.get_float32_matmul_precision() == "high"


@NO_CUDA
def test_a_device_that_is_missing_is_refused_with_the_reason():
    with pytest.raises(AuditError, match=r"'cuda', but torch .* (without|cannot use) CUDA"):
        find_device("cuda")
