"""Reads and writes safetensors files that carry a JSON description of their content."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import FORMAT_KEY, FORMAT_VERSION, atomic, require_readable

# There is one key, because safetensors writes several in no fixed order, and equal runs would then
# differ in bytes.
METADATA_KEY = "shortcut_audit"


def save_tensors(tensors: Mapping[str, Tensor], description: Mapping[str, Any], path: Path) -> None:
    plain = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
    metadata = json.dumps({FORMAT_KEY: FORMAT_VERSION, **description})
    with atomic(path) as scratch:
        save_file(plain, scratch, {METADATA_KEY: metadata})


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[METADATA_KEY])
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError) as error:
        raise AuditError(
            f"{path} is damaged, or was not written by shortcut-audit. Delete it and run again."
        ) from error
    require_readable(description.pop(FORMAT_KEY), path)
    return tensors, description
