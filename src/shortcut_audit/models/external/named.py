"""Opens a timm, torchvision or TorchXRayVision network, with a user's or the published weights."""

import logging
import re
from pathlib import Path

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.models import chest
from shortcut_audit.models.architectures import build_network, resolve, timm_network
from shortcut_audit.models.external.config import PUBLISHED, Definition
from shortcut_audit.models.external.opened import Opened
from shortcut_audit.models.external.weights import checkpoint_in, load_strictly, unwrapped
from shortcut_audit.models.pretrained import IMAGENET
from shortcut_audit.models.tensors import load_tensors

# Auxiliary heads play no part in a prediction.
UNUSED_KEYS = re.compile(r"(^|\.)(aux[12]\.|AuxLogits\.|op_threshs$)")
RESCALING_ARCHITECTURES = (
    "googlenet",
    "inception_v3",
    "torchvision/googlenet",
    "torchvision/inception_v3",
)
log = logging.getLogger(__name__)


def named_network(model: Definition, weights: Path, size: int, channels: int) -> Opened:
    arch, published = model.arch or "", model.weights == PUBLISHED
    library, name = resolve(arch)
    if published:
        state, names = load_tensors(weights)[0], _published_names(library, name)
    else:
        with chest.with_advice(library, name):
            state, names = checkpoint_in(weights, model.weights_key)
    points = next((tensor for key, tensor in state.items() if key.endswith("op_threshs")), None)
    state = {key: tensor for key, tensor in state.items() if not UNUSED_KEYS.search(key)}
    try:
        network = _loaded(arch, state, weights, size, channels)
    except AuditError as error:
        if library != "timm" or "/" in arch:
            raise
        try:  # The two libraries share many names.
            network = _loaded(f"torchvision/{arch}", state, weights, size, channels)
        except AuditError:
            raise error from None
        log.info(
            "The weights fit torchvision/%s, and not timm's version. torchvision's is audited.",
            arch,
        )

    is_evident = points is not None or (published and library != "timm")
    if is_evident if model.as_published is None else model.as_published:
        if library == "xrv":
            chest.as_published(network, name, chest.operating_points(name) if published else points)
            names = names or (chest.pathologies(name) if points is not None else [])
        elif arch in RESCALING_ARCHITECTURES:
            network.register_forward_pre_hook(_rescaled)
    matters = chest.side_of(name) != size if library == "xrv" else arch in RESCALING_ARCHITECTURES
    ambiguity = None
    if matters and not (published or is_evident) and model.as_published is None:
        ambiguity = (
            f"Built with its published weights, {arch} transforms its input, and a checkpoint does "
            "not show that. Set `as_published: true` if yours started from them, or else false."
        )
    output_defaults = {"output": "logits", "multi_label": model.is_chest or None}
    return Opened(network.eval(), output_defaults, names, ambiguity=ambiguity)


def _loaded(arch: str, state: dict[str, Tensor], path: Path, size: int, channels: int) -> nn.Module:
    """Builds and loads the network, with the number of outputs that the weights have."""
    library, name = resolve(arch)

    def build(classes: int) -> nn.Module:
        if library == "timm":
            return timm_network(name, size, num_classes=classes, in_chans=channels)
        stem = next((tensor for tensor in state.values() if tensor.ndim == 4), torch.empty(1))
        return build_network(arch, classes, size, channels, len(stem))

    two_class_network, three_class_state = build(2), build(3).state_dict()
    bare = unwrapped(state, two_class_network)
    head_keys = (
        key
        for key, tensor in two_class_network.state_dict().items()
        if tensor.shape != three_class_state[key].shape
    )
    outputs = next((len(bare[key]) for key in head_keys if key in bare), 2)
    return load_strictly(two_class_network if outputs == 2 else build(outputs), bare, path)


def _rescaled(network: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Converts ImageNet's scaling to the range -1 to 1, like torchvision's `transform_input`."""
    mean, std = (inputs[0].new_tensor(IMAGENET[key]).view(3, 1, 1) for key in ("mean", "std"))
    return 2 * (inputs[0] * std + mean) - 1


def _published_names(library: str, name: str) -> list[str]:
    if library == "xrv":
        return chest.pathologies(name)
    import torchvision

    is_listed = library == "torchvision"
    return (
        torchvision.models.get_model_weights(name).DEFAULT.meta["categories"] if is_listed else []
    )
