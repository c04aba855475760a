"""Reads a user's checkpoint, and never runs code that is pickled in it."""

import argparse
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from shortcut_audit.core.errors import AuditError, listing

TENSORFLOW_SUFFIXES = (".h5", ".hdf5", ".keras", ".pb", ".tflite")
# Files in torch's old format cannot be searched for objects, so these usual ones are assumed.
USUAL_OBJECTS = ["numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype"]
# torch's safe unpickler fills only plain dicts and lists, so those replace these containers.
CONTAINERS: dict[str, Any] = {
    "collections.defaultdict": lambda *_: {},
    "collections.deque": lambda *_: [],
}


class Inert:
    """Stands in for each class or function that a checkpoint names, and only stores its data."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def plain(value: Any) -> Any:
    """Unwraps an `Inert`: returns the object's attributes, or a NumPy array's or number's items."""
    if isinstance(value, argparse.Namespace):
        return vars(value)
    state = (
        getattr(value, "state", getattr(value, "arguments", None))
        if isinstance(value, Inert)
        else None
    )
    if not isinstance(state, tuple) or len(state) < 2:
        return value if state is None else state
    # An array's state ends in its type, its order and its data. A number has a type and data.
    dtype, data = state[-3 if len(state) > 2 else 0], state[-1]
    code = next(iter(getattr(dtype, "arguments", ())), "")
    if isinstance(data, bytes) and isinstance(code, str) and re.fullmatch(r"[Ui][1-9]\d*", code):
        data = np.frombuffer(data, code).tolist()
        return data if len(state) > 2 else data[0]
    return data


def read_checkpoint(path: Path) -> Any:
    require_downloaded(path)
    if path.suffix.lower() in TENSORFLOW_SUFFIXES:
        raise AuditError(
            f"{path} is a Keras or TensorFlow model. Convert it to ONNX, as with tf2onnx or "
            "model.export('model.onnx', format='onnx'), and name that file."
        )
    objects = USUAL_OBJECTS
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        objects = get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else objects
        with safe_globals(
            [argparse.Namespace, *((CONTAINERS.get(name, Inert), name) for name in objects)]
        ):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, ValueError, EOFError, SafetensorError, pickle.UnpicklingError):
        content = Inert()
    if isinstance(content, Inert):
        detail = f" It has {listing(sorted(objects), 3)}." * (objects not in ([], USUAL_OBJECTS))
        raise AuditError(
            f"{path} cannot be read as plain tensors, and other objects are never unpickled. "
            "Export it with safetensors.torch.save_file(model.state_dict(), 'weights.safetensors')."
            + detail
        )
    return content


def require_downloaded(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise AuditError(f"{path} is a Git LFS pointer, and not the file. Run `git lfs pull`.")
