"""Chooses where and how torch computes."""

import torch

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.settings import Device, Precision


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


def computing_in(precision: Precision, device: torch.device) -> torch.autocast:
    """Mixed precision uses bfloat16, which has the range of float32 and needs no loss scaling."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    mixed = precision == "mixed" or (precision == "auto" and native)
    # Autocast's cache would keep the weights of the first step.
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)
