"""From what a model gives to the logits of the study's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import fold
from shortcut_audit.study.finished import Answers

# Tables round their numbers.
SLACK = 0.02
# Beyond this, scores that are never negative are taken for percentages.
LARGEST_LOGIT = 30


@dataclass(frozen=True)
class Reader:
    model: str
    settings: Answers
    # Of the outputs, where they have any.
    names: Sequence[str]
    classes: Sequence[str]

    def table_in(self, output: Any, rows: int) -> Tensor:
        """A row for each image, from a tensor or from several."""
        if not torch.is_tensor(output):
            parts = dict(output if isinstance(output, Mapping) else enumerate(output))
            names = list(map(str, parts))
            if not self.settings.tensor and len(parts) > 1:
                raise AuditError(
                    f"The model {self.model} gives the tensors {listing(names)}. Name one as its "
                    "`tensor`."
                )
            output = list(parts.values())[
                self._place(self.settings.tensor or "0", names, len(names))
            ]
        if output.squeeze().ndim > 2 or output.numel() % rows:
            raise AuditError(
                f"The model {self.model} gives the shape {list(output.shape)}, and not a row of "
                "scores for each image. Include its pooling and its head."
            )
        return output.reshape(rows, -1)

    def logits(self, table: Tensor) -> Tensor:
        columns, tiny = self._columns(table.shape[1]), torch.finfo(table.dtype).tiny
        logs = table if self._gives_logits else table.clamp(min=tiny).log()
        if len(columns) > 1:
            return logs[:, columns]
        own = logs[:, columns[0]]
        if not self._gives_logits:
            rest = (1 - table[:, columns[0]]).clamp(min=tiny).log()
        elif table.shape[1] == 1 or self.settings.multi_label:
            rest = torch.zeros_like(own)
        else:
            rest = logs[:, [n for n in range(table.shape[1]) if n != columns[0]]].logsumexp(dim=1)
        return torch.stack([rest, own], dim=1)

    def require_as_declared(self, table: Tensor) -> None:
        """From the outputs for many images."""
        opening = f"The model {self.model} is declared to give {self.settings.output}, but"
        span = f"its outputs run from {table.min():.3g} to {table.max():.3g}"
        if not table.isfinite().all():
            raise AuditError(f"{opening} some outputs are not numbers. Check its `input`.")
        if table.min() >= 0 and LARGEST_LOGIT < table.max() <= 100:
            raise AuditError(f"{opening} {span}, as percentages do. Divide them by 100.")
        within = bool(table.min() >= 0 and table.max() <= 1 + 1e-6)
        if self._gives_logits == within:
            other = "probabilities" if within else "logits"
            raise AuditError(f"{opening} {span}. Set `output: {other}`.")
        several, sums = len(self._columns(table.shape[1])) > 1, table.sum(dim=1)
        short = sums.min() < 1 - SLACK and not self.settings.head
        if within and several and (sums.max() > 1 + SLACK or short):
            raise AuditError(
                f"{opening} they do not add up to 1, as in a multi-label model. Name the output "
                "for the second class as its `head`."
            )

    @cached_property
    def _gives_logits(self) -> bool:
        return self.settings.output == "logits"

    def _columns(self, count: int) -> list[int]:
        head, classes = self.settings.head, self.classes
        if not head and sorted(map(fold, self.names)) == sorted(map(fold, classes)):
            head = list(classes)
        columns = [self._place(own, self.names, count) for own in head or map(str, range(count))]
        told = f"The model {self.model} has {count} outputs"
        told += f" ({listing(self.names, 8)})" * bool(self.names)
        if (len(columns), len(classes)) == (1, 2):
            if count > 1 and self._gives_logits and self.settings.multi_label is None:
                raise AuditError(
                    f"{told}. Set `multi_label: true` if each has its own sigmoid, or false if "
                    "they share a softmax."
                )
        elif len(set(columns)) != len(classes) or self.settings.multi_label:
            raise AuditError(
                f"{told}, and the study the classes {listing(classes)}. As its `head`, name the "
                "output for the second of two classes or, under a softmax, one for each class."
            )
        return columns

    def _place(self, given: str, names: Sequence[str], count: int) -> int:
        if places := [place for place, name in enumerate(names) if fold(name) == fold(given)]:
            return places[0]
        if given.isdecimal() and int(given) < count:
            return int(given)
        raise AuditError(
            f"The model {self.model} has no output {given!r}.{suggestion(given, names)} Give an "
            f"index from 0 to {count - 1}" + f", or one of {listing(names)}" * bool(names) + "."
        )
