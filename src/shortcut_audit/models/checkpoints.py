"""Reads a user's checkpoint, and never runs code that is pickled in it."""

import argparse
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from shortcut_audit.core.errors import AuditError, listing

TENSORFLOW = (".h5", ".hdf5", ".keras", ".pb", ".tflite")
# What lies beside the weights in files of torch's old format, which cannot be searched.
USUAL_OBJECTS = ["numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype"]


class Inert:
    """Stands in for each class or function that a checkpoint names, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_checkpoint(path: Path) -> Any:
    require_downloaded(path)
    if path.suffix.lower() in TENSORFLOW:
        raise AuditError(
            f"{path} is a Keras or TensorFlow model. Convert it to ONNX, as with tf2onnx or "
            "model.export('model.onnx', format='onnx'), and name that file."
        )
    objects = USUAL_OBJECTS
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        objects = get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else objects
        with safe_globals([argparse.Namespace, *((Inert, name) for name in objects)]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, ValueError, EOFError, SafetensorError, pickle.UnpicklingError):
        content = Inert()
    if isinstance(content, Inert):
        found = f" It has {listing(sorted(objects), 3)}." * (objects not in ([], USUAL_OBJECTS))
        raise AuditError(
            f"{path} cannot be read as plain tensors, and other objects are never unpickled. "
            "Export it with safetensors.torch.save_file(model.state_dict(), 'weights.safetensors')."
            + found
        )
    return content


def require_downloaded(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise AuditError(f"{path} is a Git LFS pointer, and not the file. Run `git lfs pull`.")
