"""An ONNX model as a torch module, without a gradient. It runs on the CPU."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra
from shortcut_audit.models.external.names import names_in

TYPES = {
    **{"tensor(float)": np.float32, "tensor(double)": np.float64},
    **{"tensor(float16)": np.float16, "tensor(uint8)": np.uint8},
}


class OnnxNetwork(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        require_extra("onnx")
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        try:
            model = onnx.load(path)
            stored = {own.key: own.value for own in model.metadata_props}
            self.names = _unzipped(model.graph) or names_in(stored.get)
            self._outputs = [own.name for own in model.graph.output]
            layers = [
                node for node in model.graph.node if node.op_type in ("Gemm", "MatMul", "Conv")
            ]
            self._last_input = [layer.input[0] for layer in layers[-1:]]
            model.graph.output.extend(onnx.ValueInfoProto(name=own) for own in self._last_input)
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # Both libraries have their own families of errors.
            raise AuditError(
                f"{path} cannot be read as ONNX ({error}). Export it again."
            ) from error
        self._input, *others = self._session.get_inputs()
        if others or self._input.type not in TYPES:
            raise AuditError(f"{path} must take one batch of images, and no more. Export it so.")
        modes = (own for node in model.graph.node for own in node.attribute)
        if any(own.name == "training_mode" and own.i for own in modes):
            raise AuditError(f"{path} was exported in training mode. Call model.eval() first.")
        # None stands for any size.
        self.shape = [
            size if isinstance(size, int) and size > 0 else None for size in self._input.shape
        ]
        self.batch = next(iter(self.shape), None)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._outputs, self._run(self._outputs, images), strict=True))

    def last_inputs(self, images: Tensor) -> list[Tensor]:
        return self._run(self._last_input, images) if self._last_input else []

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
        pixels, kind = images.detach().cpu().numpy(), TYPES[self._input.type]
        if kind is np.uint8 and images.is_floating_point():
            if pixels.min() < 0 or (
                pixels.max() <= 1 and np.abs(pixels - pixels.round()).max() > 0.01
            ):
                raise AuditError(
                    "The ONNX model takes bytes. Write `mean: 0, std: 0.00392157` in its `input`."
                )
            pixels = pixels.round()
        given = np.ascontiguousarray(pixels, kind)
        outputs = self._session.run(names, {self._input.name: given})
        return [torch.from_numpy(own).float().to(images.device) for own in outputs]


def _unzipped(graph: Any) -> list[str]:
    """Leaves the outputs that are scores, in place of a ZipMap's dicts. Returns its names."""
    import onnx

    zipped = {node.output[0]: node for node in graph.node if node.op_type == "ZipMap"}
    labels = (onnx.TensorProto.STRING, onnx.TensorProto.INT64, onnx.TensorProto.INT32)
    scores = [own for own in graph.output if own.type.tensor_type.elem_type not in labels]
    names = [zipped[own.name].input[0] if own.name in zipped else own.name for own in scores]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
    return [
        text.decode() for node in zipped.values() for own in node.attribute for text in own.strings
    ]
