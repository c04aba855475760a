"""The chest X-ray networks of TorchXRayVision (Cohen et al., MIDL 2022)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra

# These networks take one channel, with values from -1024 to 1024.
SCALING = {"mean": [0.5], "std": [1 / 2048]}


def names() -> list[str]:
    return [name for name in _models().model_urls if name.startswith(("densenet121-", "resnet50-"))]


def chest_network(name: str, classes: int) -> nn.Module:
    """Builds a network that gives plain logits.

    The library's wrappers are left out, because they resize the input and rescale the output.
    """
    if name.startswith("densenet"):
        return _models().DenseNet(num_classes=classes)
    import torchvision

    network = torchvision.models.resnet50(num_classes=classes)
    network.conv1 = nn.Conv2d(1, 64, kernel_size=7, stride=2, padding=3, bias=False)
    return network


def pathologies(name: str) -> list[str]:
    """Returns the names of the published outputs. An untrained output has an empty name."""
    return list(_models().model_urls[name]["labels"])


def side_of(name: str) -> int:
    return _models().model_urls[name]["input_resolution"]


def pipeline(size: int) -> Callable[[Image.Image], Any]:
    """Returns the library's preprocessing, from a grey picture to the input of its networks."""
    require_extra("xrv")
    from torchxrayvision import datasets, utils

    crop, resize = datasets.XRayCenterCrop(), datasets.XRayResizer(size)
    return lambda picture: resize(crop(utils.normalize(np.asarray(picture), 255)[None]))


def as_published(network: nn.Module, name: str, points: Tensor | None) -> None:
    """Adds what the library's wrappers do: they resize, and move each operating point to 0.5."""
    side = side_of(name)
    network.register_forward_pre_hook(
        lambda _, inputs: interpolate(inputs[0], (side, side), mode="bilinear", antialias=True)
    )
    if points is not None:
        network.register_forward_hook(
            lambda _, __, logits: _models().op_norm(logits.sigmoid(), points.to(logits)).logit(1e-7)
        )


def operating_points(name: str) -> Tensor | None:
    points = _models().model_urls[name].get("op_threshs")
    return None if points is None else torch.tensor(points)


def offline_advice(name: str) -> str:
    """The published files are whole pickled models, which only the library itself opens."""
    from torchxrayvision.utils import get_cache_dir

    file = _models().model_urls[name]["weights_url"].rpartition("/")[2]
    return (
        f"To use TorchXRayVision's published weights without a connection, put its file {file} "
        f"into {get_cache_dir()}, and write `weights: published` or `pretrained: true`."
    )


@contextmanager
def with_advice(library: str, name: str) -> Iterator[None]:
    """Adds to a refusal of a weights file how the library's own files are used."""
    try:
        yield
    except AuditError as error:
        if library != "xrv":
            raise
        raise AuditError(f"{error} {offline_advice(name)}") from error


def published_network(name: str) -> nn.Module:
    return _models().get_model(name)


def _models() -> ModuleType:
    require_extra("xrv")
    from torchxrayvision import models

    return models
