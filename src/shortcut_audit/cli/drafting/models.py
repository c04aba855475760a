"""Drafts the entry of a model from its file. The file does not show the preprocessing."""

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from shortcut_audit.cli.drafting.inputs import Inputs, Section
from shortcut_audit.core.errors import AuditError
from shortcut_audit.models.architectures import IMAGENET, UNUSED_KEYS, build_network
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.forms import is_torchscript, opened
from shortcut_audit.models.external.weights import checkpoint_in, unwrapped

# Most pretrained networks take images of this side.
SIZE = 224
# The architectures that a checkpoint is tried against. Others are named with --arch.
TORCHVISION = (
    "resnet18 resnet34 resnet50 resnet101 resnet152 densenet121 densenet161 densenet169 "
    "densenet201 resnext50_32x4d wide_resnet50_2 efficientnet_b0 efficientnet_b2 efficientnet_b3 "
    "efficientnet_b4 efficientnet_v2_s mobilenet_v2 mobilenet_v3_small mobilenet_v3_large vgg16 "
    "vgg19 convnext_tiny convnext_small convnext_base vit_b_16 swin_t"
)
TIMM = (
    "densenet121 efficientnet_b0 efficientnet_b3 efficientnet_b4 mobilenetv3_large_100 "
    "convnext_tiny convnext_small convnext_base vit_tiny_patch16_224 vit_small_patch16_224 "
    "vit_base_patch16_224 swin_tiny_patch4_window7_224"
)


def model_entry(inputs: Inputs) -> tuple[Section, list[str]]:
    """Returns the model's entry, with the keys that are `guessed`, and the names of its outputs."""
    file = inputs.model
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", file.name.partition(".")[0] if file else "").strip("-_")
    entry: Section = {"name": name or "model"}
    if file and file.is_dir():
        entry["hub"] = str(file)
        return entry, opened(Definition.model_validate(entry), file, SIZE, 3).names
    if file and not inputs.factory and (inputs.arch or not _is_program(file)):
        checkpoint = checkpoint_in(file)
        # Architectures that differ in padding or activation have the same weights.
        entry |= {"arch": inputs.arch or _architecture_of(checkpoint.state, file)}
        entry |= {"weights": str(file), "guessed": [] if inputs.arch else ["arch"]}
        if not entry["arch"].startswith("xrv/"):  # That library brings its own preprocessing.
            entry["input"] = _usual_input(SIZE, _channels(checkpoint.state.values()))
            entry["guessed"].append("input")
        return entry, checkpoint.names
    entry |= {"factory": inputs.factory, "weights": file and str(file)}
    entry |= {"input": _usual_input(SIZE, 3), "output": "logits"}
    loaded = opened(Definition.model_validate(entry), None, SIZE, 3)
    batch, channels, size = _input_shape(loaded.network)
    if _gives_probabilities(loaded.network, (batch, channels, size, size)):
        entry["output"] = "probabilities"
    entry |= {"input": _usual_input(size, channels), "guessed": ["input", "output"]}
    return entry, loaded.names


def _channels(weights: Iterable[Tensor]) -> int:
    """Returns the number of channels that the first convolution takes."""
    return next((weight.shape[1] for weight in weights if weight.ndim == 4), 3)


def _usual_input(size: int, channels: int) -> Section:
    scaling = IMAGENET if channels == 3 else {"mean": [0.5], "std": [0.5]}
    scaling = {key: list(scaling[key]) for key in ("mean", "std")}
    return {"size": size, "channels": channels, "resize": "squash", **scaling}


def _is_program(file: Path) -> bool:
    return is_torchscript(file) or file.suffix.lower() in (".onnx", ".pt2")


def _architecture_of(state: dict[str, Tensor], file: Path) -> str:
    state = {key: tensor for key, tensor in state.items() if not UNUSED_KEYS.search(key)}
    for arch, network in _candidates():
        expected, found = _shapes(network.state_dict()), _shapes(unwrapped(state, network))
        # The first layer depends on the channels, and the last two tensors on the classes.
        inner = list(expected)[1:-2]
        if expected.keys() == found.keys() and all(expected[key] == found[key] for key in inner):
            # Only timm builds a network for one channel.
            is_grey = next(iter(expected.values())) != found[next(iter(expected))]
            return arch.replace("torchvision/", "timm/") if is_grey else arch
    raise AuditError(
        f"{file} has weights without a network, and they fit none of the common architectures. "
        "Name its timm or torchvision architecture with --arch, or your function that builds it "
        "with --factory nets.py:build."
    )


def _candidates() -> Iterator[tuple[str, nn.Module]]:
    for library, names in (("torchvision", TORCHVISION), ("timm", TIMM)):
        for arch in (f"{library}/{name}" for name in names.split()):
            with torch.device("meta"), warnings.catch_warnings(action="ignore"):
                network = build_network(arch, 2, SIZE, 3, 0)
            yield arch, network


def _shapes(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: t.shape for key, t in state.items() if "num_batches_tracked" not in key}


def _input_shape(network: nn.Module) -> tuple[int, int, int]:
    """The batch size, channels and side that a program declares, or else the usual ones."""
    shape = list(getattr(network, "shape", []))
    if isinstance(network, torch.fx.GraphModule):
        node = next(node for node in network.graph.nodes if node.op == "placeholder")
        shape = [side if isinstance(side, int) else None for side in node.meta["val"].shape]
    if len(shape) == 4:
        batch, channels, side = (shape[n] for n in ((0, 3, 1) if shape[3] in (1, 3) else (0, 1, 2)))
        return batch or 2, channels or 3, side or SIZE
    return 2, _channels(network.parameters()), SIZE


@torch.no_grad()
def _gives_probabilities(network: nn.Module, shape: tuple[int, ...]) -> bool:
    """Logits leave the range from 0 to 1 for one input or another."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    try:
        given = [network(noise + offset) for offset in (0, -3, 3)]
    except Exception:  # It is the user's code, and the check of the draft says what is wrong.
        return False
    tensors = (next(iter(own.values())) if isinstance(own, dict) else own for own in given)
    return all(torch.is_tensor(own) and own.min() >= 0 and own.max() <= 1 for own in tensors)
