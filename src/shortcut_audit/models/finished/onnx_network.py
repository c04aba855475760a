"""An ONNX model as a torch module, without a gradient. It runs on the CPU."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.extras import require_extra

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}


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
            raise AuditError(f"{path} must take one batch of floating-point images. Export it so.")
        self.batch = size if isinstance(size := self._input.shape[0], int) else None

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._outputs, self._run(self._outputs, images), strict=True))

    def last_inputs(self, images: Tensor) -> list[Tensor]:
        return self._run(self._last_input, images) if self._last_input else []

    def _run(self, names: list[str], images: Tensor) -> list[Tensor]:
        given = np.ascontiguousarray(images.detach().cpu().numpy(), TYPES[self._input.type])
        outputs = self._session.run(names, {self._input.name: given})
        return [torch.from_numpy(own).float().to(images.device) for own in outputs]
