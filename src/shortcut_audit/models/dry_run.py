"""Tries networks on a blank image, so that a wrong name or size shows before any job starts."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.core.settings import Device
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.config import Input, Network
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.heat_maps import grad_cam
from shortcut_audit.models.prediction import outputs_of
from shortcut_audit.models.torch_classifier import new_classifier


def network_problems(
    networks: Sequence[Network], image_size: int, device: Device, mapped: Sequence[Network] = ()
) -> list[str]:
    """Lists what is wrong with the networks. Those in `mapped` must also work with Grad-CAM."""
    problems: list[str] = []
    with problems_in(problems):
        resolve_device(device)
    distinct = {(n.arch, n.size_in(image_size), n.input.channels): None for n in networks}
    for arch, size, channels in distinct:
        with problems_in(problems):
            _dry_run(arch, size, channels, any(network.arch == arch for network in mapped))
    return problems


def _dry_run(arch: str, size: int, channels: int | None, needs_grad_cam: bool) -> None:
    blank = Condition(np.zeros((1, 1, size, size), np.uint8), np.arange(1))
    try:
        classifier = new_classifier(
            Network(arch=arch, input=Input(channels=channels)), "ab", blank.images.shape, 0
        )
        logits = outputs_of(classifier.eval(), classifier.device, blank)
    except (RuntimeError, AssertionError, ValueError, TypeError, AttributeError) as error:
        raise AuditError(
            f"{arch} cannot take images of {size} px ({error}). Check its input.size and channels."
        ) from error
    if logits.shape != (1, 2):
        raise AuditError(
            f"For one image and two classes, {arch} returns the shape {list(logits.shape)}. "
            "Return one tensor with a logit for each class."
        )
    if logits.min() >= 0 and (logits.sum() - 1).abs() < 1e-5:
        raise AuditError(f"{arch} ends in a softmax. Return the logits before it.")
    _require_whole_patches(classifier, arch, size)
    try:
        if needs_grad_cam:
            grad_cam(classifier, blank, 1)
    except (RuntimeError, IndexError, ValueError) as error:
        raise AuditError(
            f"Grad-CAM finds no layer to read in {arch} ({error}). Choose another architecture, "
            "or leave `shortcut` out of `audits`."
        ) from error


def _require_whole_patches(network: nn.Module, arch: str, size: int) -> None:
    """A patch embedding drops the leftover pixels, and with them any marker at the edge."""
    stem = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    if stem and stem.kernel_size == stem.stride and (leftover := size % stem.stride[0]):
        raise AuditError(
            f"{arch} cuts images into patches of {stem.stride[0]} px, and would not see the last "
            f"{leftover} of {size} px. Set its input.size to {size - leftover + stem.stride[0]}."
        )
