"""Pretrained weights: fetched once into a file, then loaded strictly under a new head."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.models import chest
from shortcut_audit.models.architectures import (
    RESCALING_ARCHITECTURES,
    UNUSED_KEYS,
    build_network,
    head_keys,
    resolve,
    timm_network,
)
from shortcut_audit.models.checkpoints import NEVER_UNPICKLED, read_checkpoint
from shortcut_audit.models.config import Network
from shortcut_audit.models.tensors import load_tensors, save_tensors

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def fetch_weights(network: Network, destination: Path) -> None:
    """Saves the weights from the architecture's hub, or from the file that the study names."""
    library, name = resolve(network.arch)
    if network.weights_file:
        with chest.with_advice(library, name):
            tensors = read_weights(network.weights_file)
    else:
        tensors = _download(library, name).state_dict()
    if library == "xrv":
        # The library wraps its ResNet, and keeps thresholds for the head that is replaced here.
        tensors = {k.removeprefix("model."): t for k, t in tensors.items() if k != "op_threshs"}
    save_tensors(tensors, scaling_of(library, name), destination)


def scaling_of(library: str, name: str) -> dict[str, Any]:
    """Returns the `mean` and `std` that the published weights expect."""
    if library == "timm":
        import timm

        if config := timm.get_pretrained_cfg(name):
            return {"mean": list(config.mean), "std": list(config.std)}
    elif name in RESCALING_ARCHITECTURES:
        return {"mean": [0.5] * 3, "std": [0.5] * 3}
    elif library == "custom":  # Only `input` can say how a user's weights were trained.
        return {"mean": [0], "std": [1]}
    return chest.SCALING if library == "xrv" else IMAGENET


def pretrained_network(
    network: Network, weights: Path, classes: int, size: int
) -> tuple[nn.Module, dict[str, list[float]]]:
    """Returns the network under a new head, and the `mean` and `std` that its weights expect."""
    library, name = resolve(network.arch)
    channels = network.input.channels or 3
    module = build_network(network.arch, classes, size, channels, network.width)
    tensors, scaling = load_tensors(weights)
    try:
        if library == "timm":
            module = _timm_from_file(name, weights, classes, size, module, tensors)
        else:
            state = module.state_dict()
            wider = build_network(network.arch, classes + 1, size, channels, 1)
            body = {key: tensor for key, tensor in tensors.items() if not UNUSED_KEYS.search(key)}
            module.load_state_dict(body | {key: state[key] for key in head_keys(module, wider)})
    except (RuntimeError, KeyError) as error:
        raise AuditError(
            f"The pretrained weights do not fit {network.arch} at {size} px: {error}\n"
            "Check `arch`, `pretrained` and `input.size`."
        ) from error
    return module, scaling


def _timm_from_file(
    name: str, weights: Path, classes: int, size: int, fresh: nn.Module, tensors: dict[str, Tensor]
) -> nn.Module:
    """Loads through timm, which adapts position embeddings to the size.

    timm tolerates missing tensors, so they are checked here first.
    """
    heads = fresh.pretrained_cfg["classifier"] or ()  # type: ignore[index]
    prefixes = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    body = [key for key in fresh.state_dict() if not key.startswith(prefixes)]
    if absent := [key for key in body if key not in tensors and "num_batches" not in key]:
        raise KeyError(f"they lack {listing(absent, 5)}")
    # An impossible class count in the config makes timm drop the old head, whatever its size.
    overlay = {"file": str(weights), "custom_load": False, "num_classes": -1}
    return timm_network(
        name, size, num_classes=classes, pretrained=True, pretrained_cfg_overlay=overlay
    )


def _download(library: str, name: str) -> nn.Module:
    import timm
    import torchvision

    try:
        if library == "timm":
            return timm.create_model(name, pretrained=True)
        if library == "xrv":
            return chest.published_network(name)
        return torchvision.models.get_model(name, weights="DEFAULT")
    except Exception as error:  # Each hub client has its own family of errors.
        advice = "Without a connection, name a weights file as `pretrained` or `weights`."
        raise AuditError(
            f"Cannot download the {library} weights of {name}: {error}\n"
            + (chest.offline_advice(name) if library == "xrv" else advice)
        ) from error


def read_weights(path: Path) -> dict[str, Tensor]:
    tensors = read_checkpoint(path)
    if not isinstance(tensors, dict) or not all(map(torch.is_tensor, tensors.values())):
        raise AuditError(f"{path} is not a state dict. {NEVER_UNPICKLED}")
    return tensors
