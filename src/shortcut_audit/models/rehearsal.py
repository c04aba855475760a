"""Tries networks on an empty batch, so that a wrong name or size shows before any job."""

from collections.abc import Sequence

import torch

from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.models.architectures import build_network
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.study.base import Device
from shortcut_audit.study.models import Network


def network_problems(networks: Sequence[Network], image_size: int, device: Device) -> list[str]:
    problems: list[str] = []
    with problems_in(problems):
        resolve_device(device)
    for arch, size in sorted({(n.arch, n.input.size or image_size) for n in networks}):
        with problems_in(problems):
            _rehearse(arch, size)
    return problems


@torch.no_grad()
def _rehearse(arch: str, size: int) -> None:
    try:
        build_network(arch, 2, size, 3, 1).eval()(torch.zeros(1, 3, size, size))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise AuditError(
            f"{arch} cannot take images of {size} px ({error}). Set its input.size."
        ) from error
