"""The standard networks of FID (Heusel et al., NIPS 2017) and LPIPS (Zhang et al., CVPR 2018)."""

import importlib
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Literal

import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra
from shortcut_audit.models.architectures import read_weights
from shortcut_audit.models.perceptual_config import STANDARD_FILES, Features, Standard
from shortcut_audit.models.tensors import load_tensors, save_tensors
from shortcut_audit.models.torch_classifier import new_classifier

INCEPTION = "torch_fidelity.feature_extractor_inceptionv3"


def fetch_standard(name: Standard, file: Path | None, destination: Path) -> None:
    """Fetches the weights from their publisher, or from a file.

    The network is tried at once, so that wrong weights show before hours of training.
    """
    save_tensors(read_weights(file) if file else _download(name), {}, destination)
    try:
        (inception if name == "inception" else lpips)(destination, torch.device("cpu"))
    except (RuntimeError, KeyError) as error:
        raise AuditError(
            f"{file} does not fit counterfactuals.{name}, which takes {STANDARD_FILES[name]}. "
            "Name any other network under `features`."
        ) from error


def embedder(
    network: Features | Literal["inception"],
    weights: Path,
    image_shape: tuple[int, ...],
    device: torch.device,
) -> Callable[[Tensor], Tensor]:
    if network == "inception":
        return inception(weights, device)
    return new_classifier(network, "ab", image_shape, 0, weights).to(device).eval().embed


def inception(weights: Path, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Returns a function from images to the 2,048 features of FID."""
    with tempfile.TemporaryDirectory() as folder:
        # The library unpickles whatever it is given, so it only gets a file that we wrote.
        torch.save(load_tensors(weights)[0], file := Path(folder, "weights.pth"))
        network = _library(INCEPTION).FeatureExtractorInceptionV3("fid", ["2048"], str(file))
    network.to(device)
    return lambda images: network(_rgb(images).mul(255).round().to(torch.uint8))[0]


def lpips(weights: Path, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
    """Returns a function from two batches to the LPIPS distance of each pair of images.

    The library supplies the linear layers.
    """
    with warnings.catch_warnings(action="ignore"):
        network = _library("lpips").LPIPS(net="vgg", pnet_rand=True, verbose=False)
    tensors = load_tensors(weights)[0]
    body = {key: tensors["features." + key.partition(".")[2]] for key in network.net.state_dict()}
    network.net.load_state_dict(body)
    network.to(device)
    return lambda first, second: network(_rgb(first), _rgb(second), normalize=True).flatten()


def _rgb(images: Tensor) -> Tensor:
    return images.expand(-1, 3, -1, -1)


def _download(name: Standard) -> dict[str, Tensor]:
    import torchvision

    vgg = torchvision.models.VGG16_Weights.IMAGENET1K_V1.url
    url = _library(INCEPTION).URL_INCEPTION_V3 if name == "inception" else vgg
    try:
        return torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise AuditError(
            f"Cannot download {url}: {error}\n"
            f"Without a connection, set counterfactuals.{name} to that file or its folder."
        ) from error


def _library(name: str) -> ModuleType:
    require_extra("perceptual")
    return importlib.import_module(name)
