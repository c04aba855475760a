"""Converts the tensors that a model returns into logits, and keeps their gradient."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.models.external.adapter import OutputAdapter


class TensorAdapter(OutputAdapter):
    def table_in(self, output: Any, rows: int) -> Tensor:
        """Returns a row of scores for each image, from a model that gives one tensor or several."""
        if isinstance(output, np.ndarray):
            output = torch.from_numpy(output)
        if not torch.is_tensor(output):
            parts = dict(output if isinstance(output, Mapping) else enumerate(output))
            names = list(map(str, parts))
            if not self.settings.tensor and len(parts) > 1:
                raise AuditError(
                    f"The model {self.model} gives the tensors {listing(names)}. Name one as its "
                    "`tensor`."
                )
            output = list(parts.values())[
                self.index_of(self.settings.tensor or "0", names, len(names))
            ]
        if output.squeeze().ndim > 2 or output.numel() % rows:
            raise AuditError(
                f"The model {self.model} gives the shape {list(output.shape)}, and not a row of "
                "scores for each image. Include its pooling and its head."
            )
        return output.reshape(rows, -1)

    def logits(self, table: Tensor) -> Tensor:
        columns, tiny = self.columns(table.shape[1]), torch.finfo(table.dtype).tiny
        logs = table if self.gives_logits else table.clamp(min=tiny).log()
        if self.tasks and not self.gives_logits:
            return logs[:, columns] - (1 - table[:, columns]).clamp(min=tiny).log()
        if self.tasks or len(columns) > 1:
            return logs[:, columns]
        chosen = logs[:, columns[0]]
        if not self.gives_logits:
            rest = (1 - table[:, columns[0]]).clamp(min=tiny).log()
        elif table.shape[1] == 1 or self.settings.multi_label:
            rest = torch.zeros_like(chosen)
        else:
            rest = logs[:, [n for n in range(table.shape[1]) if n != columns[0]]].logsumexp(dim=1)
        return torch.stack(
            [chosen, rest] if self.names_the_first(table.shape[1]) else [rest, chosen], 1
        )
