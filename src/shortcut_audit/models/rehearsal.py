"""Tries networks on an empty batch, so that a wrong name or size shows before any job."""

from collections.abc import Sequence

import torch

from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.models.classifier import new_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.study.base import Device
from shortcut_audit.study.models import Network


def network_problems(networks: Sequence[Network], image_size: int, device: Device) -> list[str]:
    problems: list[str] = []
    with problems_in(problems):
        resolve_device(device)
    for arch, size in sorted({(n.arch, n.size_in(image_size)) for n in networks}):
        with problems_in(problems):
            _rehearse(arch, size)
    return problems


@torch.no_grad()
def _rehearse(arch: str, size: int) -> None:
    try:
        images = torch.zeros(1, 1, size, size)
        new_classifier(Network(arch=arch), "ab", images.shape, 0).eval()(images)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise AuditError(
            f"{arch} cannot take images of {size} px ({error}). Set its input.size."
        ) from error
