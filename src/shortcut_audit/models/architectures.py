"""Networks by name. timm and torchvision are slow to import, so they load only when named."""

from itertools import pairwise
from typing import Any, Literal

from torch import nn

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.models import chest

Library = Literal["own", "timm", "torchvision", "xrv"]


def resolve(arch: str) -> tuple[Library, str]:
    """A bare name is looked up in timm, then in torchvision; a prefix decides it."""
    if arch == "small_cnn":
        return "own", arch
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
    known = ["small_cnn", *timm.list_models(), *in_torchvision]
    raise AuditError(
        f"Unknown architecture {arch!r}.{suggestion(name, known)} Allowed: small_cnn, and any "
        "name that timm or torchvision lists, optionally prefixed 'timm/' or 'torchvision/', "
        "or that TorchXRayVision lists, prefixed 'xrv/'."
    )


def build_network(arch: str, classes: int, size: int, channels: int, width: int) -> nn.Module:
    """With random weights. `channels` and `width` apply to small_cnn alone."""
    library, name = resolve(arch)
    if library == "timm":
        return timm_network(name, size, num_classes=classes)
    if library == "torchvision":
        return _torchvision_network(name, classes, size)
    if library == "xrv":
        return chest.chest_network(name, classes)
    return small_cnn(channels, classes, width)


def small_cnn(channels: int, classes: int, width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([channels, width, 2 * width, 4 * width, 4 * width]):
        convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes)]
    return nn.Sequential(*layers, *head)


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
    elif name in ("googlenet", "inception_v3"):
        # Their auxiliary heads would need a loss of their own.
        options = {"aux_logits": False, "init_weights": True}
    return torchvision.models.get_model(name, num_classes=classes, **options)
