"""Networks by name, and their pretrained weights. timm and torchvision are imported when named."""

import inspect
import re
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.user_code.functions import is_reference, users_function
from shortcut_audit.models import chest
from shortcut_audit.models.checkpoints import NEVER_UNPICKLED, read_checkpoint
from shortcut_audit.models.config import BUILT_IN_ARCHITECTURES, Network
from shortcut_audit.models.tensors import load_tensors, save_tensors

Library = Literal["built_in", "custom", "timm", "torchvision", "xrv"]
# Each pair gives a layer's channels, as a multiple of the width, and its stride.
CNN_LAYERS = {
    "small_cnn": [(1, 2), (2, 2), (4, 2), (4, 2)],
    "fine_cnn": [(1, 1), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2)],
}
# For their published weights, torchvision has these networks rescale their input to -1 to 1.
RESCALING_ARCHITECTURES = ("googlenet", "inception_v3")
# Auxiliary heads and TorchXRayVision's operating points are no part of the networks built here.
UNUSED_KEYS = re.compile(r"(^|\.)(aux[12]\.|AuxLogits\.|op_threshs$)")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def resolve(arch: str) -> tuple[Library, str]:
    """Returns the library of an architecture, and its name in that library.

    A bare name is looked up in timm, then in torchvision. A prefix selects the library.
    """
    if arch in BUILT_IN_ARCHITECTURES:
        return "built_in", arch
    if is_reference(arch):
        return "custom", arch
    prefix, _, name = arch.rpartition("/")
    if prefix == "xrv":
        if name not in chest.names():
            raise AuditError(f"Unknown architecture {arch!r}. Allowed: {listing(chest.names())}.")
        return "xrv", name
    import timm
    import torchvision

    in_torchvision = torchvision.models.list_models(torchvision.models)
    if prefix in ("", "timm") and timm.is_model(name):
        return "timm", name
    if prefix in ("", "torchvision") and name in in_torchvision:
        return "torchvision", name
    known = [*BUILT_IN_ARCHITECTURES, *timm.list_models(), *in_torchvision]
    raise AuditError(
        f"Unknown architecture {arch!r}.{suggestion(name, known)} Allowed: small_cnn, fine_cnn, "
        "any name that timm or torchvision lists, optionally prefixed 'timm/' or 'torchvision/', "
        "or that TorchXRayVision lists, prefixed 'xrv/'; or your own function, as in nets.py:build."
    )


def build_network(
    arch: str, classes: int, size: int, channels: int, width: int, as_published: bool = False
) -> nn.Module:
    """Builds a network with random weights. Only the built-in ones have a `width`."""
    library, name = resolve(arch)
    if library == "custom":
        return _custom_network(arch, classes, size=size, channels=channels)
    if library == "timm":
        options = published_options(name) if as_published else {}
        return timm_network(name, size, num_classes=classes, in_chans=channels, **options)
    if library == "torchvision":
        return _torchvision_network(name, classes, size)
    if library == "xrv":
        return chest.chest_network(name, classes)
    return _built_in_network(CNN_LAYERS[name], channels, classes, width)


def published_options(name: str) -> dict[str, Any]:
    """Returns what timm changes in an architecture when it is built with `pretrained=True`."""
    return {"bn_eps": 1e-3} if name.partition(".")[0] == "fbnetc_100" else {}


def head_keys(network: nn.Module, wider: nn.Module) -> list[str]:
    """Returns the keys whose shape differs in `wider`, the same network with one more class."""
    other = wider.state_dict()
    return [key for key, tensor in network.state_dict().items() if tensor.shape != other[key].shape]


def _custom_network(reference: str, classes: int, **options: int) -> nn.Module:
    """Calls the user's function with the number of classes, and the `options` that it accepts."""
    build = users_function(reference)
    try:
        parameters = inspect.signature(build).parameters
        network = build(classes, **{name: options[name] for name in options if name in parameters})
    except Exception as error:  # It is the user's code.
        raise AuditError(
            f"The architecture {reference} failed with {error!r}. It is called with the number of "
            "classes, and with `channels` and `size` if it has these parameters."
        ) from error
    if not isinstance(network, nn.Module):
        raise AuditError(f"The architecture {reference} must return a torch.nn.Module.")
    return network


def _built_in_network(
    plan: list[tuple[int, int]], channels: int, classes: int, width: int
) -> nn.Module:
    layers: list[nn.Module] = []
    for multiple, stride in plan:
        in_channels, channels = channels, multiple * width
        convolution = nn.Conv2d(in_channels, channels, 3, stride=stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)
    )


def timm_network(name: str, size: int, **options: Any) -> nn.Module:
    import timm

    config = timm.get_pretrained_cfg(name.partition(".")[0])
    if config and config.fixed_input_size:
        options["img_size"] = size
    return timm.create_model(name, **options)


def _torchvision_network(name: str, classes: int, size: int) -> nn.Module:
    import torchvision

    options: dict[str, Any] = {}
    if name.startswith("vit_"):
        options = {"image_size": size}
    elif name in RESCALING_ARCHITECTURES:
        # The auxiliary heads of these two networks would need a separate loss.
        options = {"aux_logits": False, "init_weights": True}
    return torchvision.models.get_model(name, num_classes=classes, **options)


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
