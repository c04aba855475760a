"""Chooses where torch computes."""

import torch

from shortcut_audit.core.errors import AuditError
from shortcut_audit.study.base import Device


def resolve_device(setting: Device) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if setting == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    if not available[setting]:
        raise AuditError(f"device is {setting!r}, but torch finds none here. Use 'auto' or 'cpu'.")
    return torch.device(setting)
