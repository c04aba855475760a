"""Chooses where and how torch computes."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from torch import nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.settings import Device, Precision
from shortcut_audit.core.workspace import CURRENT

CPU = torch.device("cpu")
Module = TypeVar("Module", bound=nn.Module)
log = logging.getLogger(__name__)


def resolve_device(setting: Device) -> torch.device:
    """A job records the device, and computes exactly on it from here on."""
    device, description = find_device(setting)
    if (workspace := CURRENT.get()) and not workspace.device:
        workspace.device = description
        workspace.opened.enter_context(exact_arithmetic())
        log.info("It runs on %s.", description)
    return device


@cache
def find_device(setting: Device) -> tuple[torch.device, str]:
    """The device, and words that name it. For the CPU, they say why no GPU is used."""
    if setting == "cpu":
        return CPU, "the CPU"
    if setting != "cuda" and torch.backends.mps.is_available():
        return torch.device("mps"), "Apple's GPU (MPS)"
    obstacle = "torch finds no MPS" if setting == "mps" else _cuda_obstacle()
    if not obstacle:
        return torch.device("cuda"), f"{torch.cuda.get_device_name()} (CUDA)"
    if setting != "auto":
        raise AuditError(
            f"device is {setting!r}, but {obstacle}. Install a torch for this GPU and its driver, "
            "or use 'auto' or 'cpu'."
        )
    return CPU, f"the CPU, because {obstacle}"


def _cuda_obstacle() -> str | None:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    try:
        with warnings.catch_warnings(action="ignore"):
            # A card that the build has no kernels for counts as available, so one is run.
            (torch.ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0].partition(". ")[0].rstrip(".")
        return f"torch {torch.__version__} cannot use CUDA here ({cause})"
    return None


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """By default, CUDA convolves with 10 bits of mantissa, which moves probabilities by 0.01."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    parts = backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn
    before = [part.fp32_precision for part in parts]
    choices = cudnn.benchmark, cudnn.deterministic

    def compute_with(precisions: list[str]) -> None:
        # torch has older switches too, and raises an error where they disagree with these.
        matmul = {"tf32": "high", "bf16": "medium"}.get(precisions[1], "highest")
        is_mixed = matmul == "highest" and precisions[0] == "tf32"
        torch.set_float32_matmul_precision("high" if is_mixed else matmul)
        cudnn.allow_tf32 = precisions[2] == "tf32"
        for part, precision in zip(parts, precisions, strict=True):
            part.fp32_precision = precision

    compute_with(["ieee"] * len(parts))
    cudnn.benchmark, cudnn.deterministic = False, True
    try:
        yield
    finally:
        compute_with(before)
        cudnn.benchmark, cudnn.deterministic = choices


def computing_in(precision: Precision, device: torch.device) -> torch.autocast:
    """Mixed precision uses bfloat16, which has the range of float32 and needs no loss scaling."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    mixed = precision == "mixed" or (precision == "auto" and native)
    # Autocast's cache would keep the weights of the first step.
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)


def fast_layout(device: torch.device) -> torch.memory_format:
    """On MPS, BatchNorm's gradients are wrong with channels last (pytorch issue 175189)."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def laid_out(network: Module) -> Module:
    """Arranges the weights of the convolutions for the device that they are on."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=fast_layout(layer.weight.device))
    return network
