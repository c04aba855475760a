"""An ONNX model as a torch module, without a gradient."""

import copy
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra
from shortcut_audit.models.activations import LayerInputs, sampled_layers
from shortcut_audit.models.checkpoints import require_downloaded
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.external.sources import data_entries, data_file
from shortcut_audit.models.external.weights import names_in

CUDA = "CUDAExecutionProvider"
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
INPUT_DTYPES = {
    **{"tensor(float)": np.float32, "tensor(double)": np.float64},
    **{"tensor(float16)": np.float16, "tensor(uint8)": np.uint8},
}


class Initializer(NamedTuple):
    tensor: Any
    # Whether it has a column for each output, where torch has a row.
    is_transposed: bool = False


class OnnxNetwork(nn.Module):
    def __init__(self, path: Path, device: torch.device = CPU) -> None:
        """It runs on CUDA only with onnxruntime-gpu, and otherwise on the CPU."""
        super().__init__()
        require_extra("onnx")
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        providers: list[Any] = ["CPUExecutionProvider"]
        if device.type == "cuda" and CUDA in onnxruntime.get_available_providers():
            exact = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
            providers.insert(0, (CUDA, exact | {"device_id": device.index or 0}))
        try:
            # Only the graph is read here: with its weights, it may exceed protobuf's 2 GB.
            model = onnx.load(path, load_external_data=False)
            folder = _resolve_data(model.graph, path)
            options.add_session_config_entry(WEIGHTS_FOLDER, folder)
            stored = {entry.key: entry.value for entry in model.metadata_props}
            self.names = _remove_zip_maps(model.graph) or names_in(stored)
            self._outputs = [output.name for output in model.graph.output]
            layers = [
                node for node in model.graph.node if node.op_type in ("Gemm", "MatMul", "Conv")
            ]
            # The first layer receives the image, unless it is the only one.
            inner = [layer.input[0] for layer in layers[len(layers) > 1 :]]
            self._layer_inputs = [*dict.fromkeys(inner[n] for n in sampled_layers(len(inner)))]
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._layer_inputs)
            self._path = path.absolute()
            self._head = _head_of(model.graph, layers[-1]) if layers else {}
            self._take_head(model.graph, folder)
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, providers
            )
        except AuditError:
            raise
        except Exception as error:  # Both libraries have their own families of errors.
            raise AuditError(
                f"{path} cannot be read as ONNX ({error}). Export it again."
            ) from error
        fed = [own.tensor.name for own in self._head.values()]
        self._input, *others = (own for own in self._session.get_inputs() if own.name not in fed)
        if others or self._input.type not in INPUT_DTYPES:
            raise AuditError(
                f"{path} must take one batch of images as its only input. Export it that way."
            )
        attributes = (attribute for node in model.graph.node for attribute in node.attribute)
        if any(attribute.name == "training_mode" and attribute.i for attribute in attributes):
            raise AuditError(f"{path} was exported in training mode. Call model.eval() first.")
        # None stands for any size.
        self.shape = [
            size if isinstance(size, int) and size > 0 else None for size in self._input.shape
        ]
        self.batch = next(iter(self.shape), None)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        watcher = LayerInputs.active()
        names = [*dict.fromkeys([*self._outputs, *(self._layer_inputs if watcher else [])])]
        tensors = dict(zip(names, self._run(names, images), strict=True))
        if watcher:
            for name in self._layer_inputs:
                watcher.listener(tensors[name])
        return {name: tensors[name] for name in self._outputs}

    def save(self, path: Path) -> None:
        """Writes the owner's file with the last layer as it is now."""
        import onnx

        model, arrays = onnx.load(self._path, load_external_data=False), self._head_arrays()
        has_data = any(data_entries(model.graph))
        onnx.load_external_data_for_model(model, _resolve_data(model.graph, self._path))
        for tensor in (own for own in model.graph.initializer if own.name in arrays):
            tensor.CopyFrom(onnx.numpy_helper.from_array(arrays[tensor.name], tensor.name))
        onnx.save(model, path, save_as_external_data=has_data, location=f"{path.name}.data")

    def _take_head(self, graph: Any, folder: str) -> None:
        """Turns the last layer's tensors into buffers, which each call feeds to the graph."""
        import onnx

        for key, (tensor, is_transposed) in self._head.items():
            values = torch.tensor(onnx.numpy_helper.to_array(copy.deepcopy(tensor), folder))
            self.register_buffer(
                key, values.t() if is_transposed else values.flatten() if key == "bias" else values
            )
            graph.initializer.remove(tensor)
            if tensor.name not in (own.name for own in graph.input):
                info = onnx.helper.make_tensor_value_info(
                    tensor.name, tensor.data_type, tensor.dims
                )
                graph.input.append(info)

    def _head_arrays(self) -> dict[str, np.ndarray]:
        arrays = {}
        for key, (tensor, is_transposed) in self._head.items():
            values = self.get_buffer(key).cpu().numpy()
            values = np.ascontiguousarray(values.T if is_transposed else values)
            arrays[tensor.name] = values.reshape(tensor.dims)
        return arrays

    def _run(self, names: list[str], images: Tensor) -> list[Tensor]:
        if self.shape[-1:] in ([1], [3]) and images.shape[-1] > 3:
            images = images.movedim(1, -1)
        fixed = zip(self.shape[1:], images.shape[1:], strict=False)
        if any(wanted not in (None, size) for wanted, size in fixed):
            raise AuditError(
                f"The ONNX model takes the shape {self.shape}, and is given {list(images.shape)}. "
                "Correct `input.size` or `input.channels`. An image that is not square needs an "
                "`input.transform`."
            )
        pixels, dtype = images.detach().cpu().numpy(), INPUT_DTYPES[self._input.type]
        if dtype is np.uint8 and images.is_floating_point():
            if pixels.min() < 0 or (
                pixels.max() <= 1 and np.abs(pixels - pixels.round()).max() > 0.01
            ):
                raise AuditError(
                    "The ONNX model takes bytes. Write `mean: 0, std: 0.00392157` in its `input`."
                )
            pixels = pixels.round()
        inputs = np.ascontiguousarray(pixels, dtype)
        outputs = self._session.run(names, {self._input.name: inputs} | self._head_arrays())
        return [torch.from_numpy(output).float().to(images.device) for output in outputs]


def _head_of(graph: Any, layer: Any) -> dict[str, Initializer]:
    """Returns the `weight` and any `bias` that a repair may change: none computed or shared."""
    uses = Counter(name for node in graph.node for name in node.input)
    stored = {tensor.name: tensor for tensor in graph.initializer if uses[tensor.name] == 1}
    if layer.input[1] not in stored:
        return {}
    has_rows = any(own.name == "transB" and own.i for own in layer.attribute)
    head = {"weight": Initializer(stored[layer.input[1]], layer.op_type != "Conv" and not has_rows)}
    sums = (node for node in graph.node if node.op_type == "Add" and layer.output[0] in node.input)
    added = [*layer.input[2:], *(name for node in sums for name in node.input)]
    bias = next((stored[name] for name in added if name in stored), None)
    return head if bias is None else head | {"bias": Initializer(bias)}


def _resolve_data(graph: Any, path: Path) -> str:
    """Points the graph to the real files of its external data, and returns the folder above them.

    ONNX Runtime refuses a link that leaves its folder, as all in Hugging Face's cache do.
    """
    entries, files = list(data_entries(graph)), dict[str, Path]()
    for location in {entry.value for entry in entries}:
        file = data_file(path, location)
        if Path(location).is_absolute() or ".." in Path(location).parts or not file.is_file():
            raise AuditError(
                f"{path} keeps its weights in {location!r}, which is no file in its folder. Copy "
                "the model together with its data."
            )
        require_downloaded(file)
        files[location] = file.resolve()
    folder = os.path.commonpath([file.parent for file in files.values()] or [path.parent])
    for entry in entries:
        entry.value = files[entry.value].relative_to(folder).as_posix()
    return folder


def _remove_zip_maps(graph: Any) -> list[str]:
    """Keeps only the score outputs, with tensors in place of a ZipMap's dicts.

    Returns the class names that the ZipMap held.
    """
    import onnx

    zipped = {node.output[0]: node for node in graph.node if node.op_type == "ZipMap"}
    label_types = (onnx.TensorProto.STRING, onnx.TensorProto.INT64, onnx.TensorProto.INT32)
    scores = [
        output for output in graph.output if output.type.tensor_type.elem_type not in label_types
    ]
    names = [
        zipped[output.name].input[0] if output.name in zipped else output.name for output in scores
    ]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
    return [
        text.decode()
        for node in zipped.values()
        for attribute in node.attribute
        for text in attribute.strings
    ]
