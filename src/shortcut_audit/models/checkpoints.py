"""Reads a user's checkpoint, and never runs code that is pickled in it.

torch's safe loader refuses much that training scripts save, such as a subclass of dict. Here the
pickle can reach no class or function at all, and the tensors are built afterwards from its data.
"""

import io
import pickle
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.serialization import MAGIC_NUMBER, StorageType

from shortcut_audit.core.errors import AuditError

TENSORFLOW_SUFFIXES = (".h5", ".hdf5", ".keras", ".pb", ".tflite")
NEVER_UNPICKLED = (
    "A whole model and other objects are never unpickled. Export it with "
    "torch.save(model.state_dict(), FILE)."
)


class Stub:
    """Stands in for each class or function that a pickle names, and only stores its data."""

    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    items: list[Any]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Any:
        if cls.__name__ == "getattr":  # This is how a pickle names a nested class or a method.
            return type("attribute", (Stub,), {})
        stub = super().__new__(cls)
        stub.arguments, stub.entries, stub.items = arguments, {}, []
        return stub

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, item: Any) -> None:
        self.items.append(item)


def read_checkpoint(path: Path) -> Any:
    """Returns the file's tensors and plain values, in dicts and lists. A module stays a `Stub`."""
    require_downloaded(path)
    if path.suffix.lower() in TENSORFLOW_SUFFIXES:
        raise AuditError(
            f"{path} is a Keras or TensorFlow model. Convert it to ONNX, as with tf2onnx or "
            "model.export('model.onnx', format='onnx'), and name that file."
        )
    try:
        return load_file(path) if path.suffix == ".safetensors" else _TorchFile(path).content
    except Exception as error:  # A file can be damaged in many ways.
        raise AuditError(
            f"{path} is damaged, or is no checkpoint of torch ({error}). {NEVER_UNPICKLED}"
        ) from error


def require_downloaded(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise AuditError(f"{path} is a Git LFS pointer, and not the file. Run `git lfs pull`.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="utf-8", errors="replace")
        # The type of each storage that the tensors refer to, by its key.
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> type:
        return type(name, (Stub,), {})

    def persistent_load(self, reference: Any) -> Any:
        kind, stub, key, *_ = reference
        if kind == "module":
            return stub
        is_typed = stub.__name__ != "UntypedStorage"
        self.dtypes[key] = StorageType(stub.__name__).dtype if is_typed else torch.uint8
        return reference


class _TorchFile:
    """A file of `torch.save`: a zip archive or, before torch 1.6, a series of pickles."""

    def __init__(self, path: Path) -> None:
        self._records: dict[str, bytearray] = {}
        self._converted: dict[int, Any] = {}
        with path.open("rb") as file:
            if file.peek().startswith(b"PK"):
                archive = torch.PyTorchFileReader(str(path))
                unpickler = _Unpickler(io.BytesIO(archive.get_record("data.pkl")))
                root = unpickler.load()
                for key in unpickler.dtypes:
                    self._records[key] = bytearray(archive.get_record(f"data/{key}"))
            else:
                if _Unpickler(file).load() != MAGIC_NUMBER:
                    raise ValueError("it was not written by torch.save")
                _version, _system = _Unpickler(file).load(), _Unpickler(file).load()
                root = (unpickler := _Unpickler(file)).load()
                for key in _Unpickler(file).load():
                    size = int.from_bytes(file.read(8), "little") * unpickler.dtypes[key].itemsize
                    self._records[key] = bytearray(file.read(size))
        self._dtypes = unpickler.dtypes
        self.content = self._plain(root)

    def _plain(self, value: Any) -> Any:
        if id(value) not in self._converted:
            self._converted[id(value)] = None  # Settings may point back to their parent.
            self._converted[id(value)] = self._convert(value)
        return self._converted[id(value)]

    def _convert(self, value: Any) -> Any:
        if isinstance(value, dict):
            keys = (key if isinstance(key, str | int) else str(self._plain(key)) for key in value)
            return dict(zip(keys, map(self._plain, value.values()), strict=True))
        if isinstance(value, list | tuple):
            return list(map(self._plain, value))
        if not isinstance(value, Stub):
            return value
        match type(value).__name__, value.arguments, value.state:
            case _, _, {"_modules": _}:
                return value
            case "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3", arguments, _:
                return self._tensor(*arguments)
            case "_rebuild_from_type_v2", (_, _, arguments, _), _:
                return self._tensor(*arguments)
            case name, (tensor, *_), _ if name.startswith(("_rebuild_parameter", "Parameter")):
                return self._plain(tensor)
            case "OrderedDict", (pairs,), _:
                return dict(self._plain(pairs))
            case "encode", (text, "latin1"), _:
                return text.encode("latin1")
            case ("_reconstruct", _, (*_, dtype, _, data)) | ("_frombuffer", (data, dtype, *_), _):
                return self._numpy_items(dtype, data)
            case "scalar", (dtype, data), _:
                return next(iter(self._numpy_items(dtype, data)), None)
        return self._plain(value.entries or value.items or value.state)

    def _tensor(self, storage: Any, offset: int, shape: Any, strides: Any, *rest: Any) -> Tensor:
        _, _, key, _, _, *view = storage
        # A type without a storage class of its own, such as float8, follows two other arguments.
        names = [argument.__name__ for argument in rest if isinstance(argument, type)]
        dtype = getattr(torch, names[0]) if names else self._dtypes[key]
        if not self._records[key]:
            return torch.empty(0, dtype=dtype).view(shape)
        start = view[0][1] if any(view) else 0
        values = torch.frombuffer(self._records[key], dtype=dtype)
        return values.as_strided(shape, strides, start + offset)

    def _numpy_items(self, dtype: Stub, data: Any) -> list[Any]:
        """Returns an array's texts or whole numbers, which may name the model's outputs."""
        code, data = dtype.arguments[0], self._plain(data)
        if isinstance(data, bytes | bytearray) and re.fullmatch(r"[Ui][1-9]\d*", code):
            return np.frombuffer(data, code).tolist()
        return data if isinstance(data, list) else []
