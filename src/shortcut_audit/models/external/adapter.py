"""Maps a model's outputs to the study's classes or tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.tasks import SUM_TOLERANCE, sigmoid_with_ranks, with_complement
from shortcut_audit.core.text import fold
from shortcut_audit.models.external.config import OutputSpec

# Scores that are never negative and exceed this value are taken for percentages.
LARGEST_LOGIT = 30


@dataclass(frozen=True)
class OutputAdapter:
    model: str
    settings: OutputSpec
    # The names of the outputs, if the model has any.
    names: Sequence[str]
    classes: Sequence[str]
    # Whether each of the classes is a task of its own.
    tasks: bool = False
    # The class of each label that the dataset spells otherwise.
    labels: Mapping[str, str] = field(default_factory=dict)
    # Replaces the usual advice on outputs that are not of the declared kind.
    hint: str | None = None

    def probabilities(self, table: Floats) -> Floats:
        """Converts a table of predictions. A single output is taken to have its own sigmoid."""
        chosen = table[:, self.columns(table.shape[1])]
        if self.tasks:
            return sigmoid_with_ranks(chosen) if self.gives_logits else chosen.clip(max=1)
        if chosen.shape[1] == 1:
            # A large logit's probability rounds to 1, so the other class's is computed too.
            both = expit(chosen * [-1, 1]) if self.gives_logits else with_complement(chosen[:, 0])
            return (both[:, ::-1] if self.names_the_first(table.shape[1]) else both).clip(0, 1)
        if self.gives_logits:
            return softmax(chosen, axis=1)
        chosen = chosen.clip(min=np.finfo(float).tiny)
        return chosen / chosen.sum(axis=1, keepdims=True)

    def require_as_declared(self, table: Floats) -> None:
        """Checks that the outputs for many images are of the declared kind."""
        opening = f"The model {self.model} is declared to give {self.settings.output}, but"
        span = f"its outputs run from {table.min():.3g} to {table.max():.3g}"
        if not np.isfinite(table).all():
            raise AuditError(f"{opening} some outputs are not numbers. Check its `input`.")
        if table.min() >= 0 and LARGEST_LOGIT < table.max() <= 100:
            raise AuditError(f"{opening} {span}, as percentages do. Divide them by 100.")
        in_unit_range = bool(table.min() >= 0 and table.max() <= 1 + 1e-6)
        # Logits that barely vary are a separate fault, which gets other advice.
        if self.gives_logits == in_unit_range and not (in_unit_range and np.ptp(table) < 1e-3):
            actual_kind = "probabilities" if in_unit_range else "logits"
            raise AuditError(f"{opening} {span}. " + (self.hint or f"Set `output: {actual_kind}`."))
        several, sums = len(self.columns(table.shape[1])) > 1, table.sum(axis=1)
        sums_fall_short = sums.min() < 1 - SUM_TOLERANCE and not self.settings.head
        if (
            not self.gives_logits
            and several
            and not self.tasks
            and (sums.max() > 1 + SUM_TOLERANCE or sums_fall_short)
        ):
            raise AuditError(
                f"{opening} its outputs do not add up to 1, as in a multi-label model. Name the "
                "output for the second class as its `head`, or list its findings as dataset.tasks."
            )

    @cached_property
    def gives_logits(self) -> bool:
        return self.settings.output == "logits"

    def columns(self, count: int) -> list[int]:
        head, classes = self.settings.head, self.classes
        if self.tasks:
            return self._task_columns(count)
        names = self.names_of(count)
        columns = (
            [self.index_of(output, names, count) for output in head]
            if head
            else self._by_name(count)
        )
        class_at = self._classes_of(count)
        if class_at and sorted(class_at[index] or "" for index in columns) == sorted(classes):
            columns = sorted(columns, key=lambda index: classes.index(class_at[index] or ""))
        opening = f"The model {self.model} has {count} outputs"
        opening += f" ({listing(names, 8)})" * bool(names)
        if (len(columns), len(classes)) == (1, 2):
            if count > 1 and self.gives_logits and self.settings.multi_label is None:
                raise AuditError(
                    f"{opening}. Set `multi_label: true` if each has its own sigmoid, or false if "
                    "they share a softmax."
                )
        elif len(set(columns)) != len(classes) or self.settings.multi_label:
            raise AuditError(
                f"{opening}, and the study has the classes {listing(classes)}. As the model's "
                "`head`, name the output for the second of two classes or, under a softmax, one "
                "for each class."
            )
        return columns

    def names_of(self, count: int) -> Sequence[str]:
        """Returns the outputs' names. A single output with two names takes the second name."""
        return self.names[-count:] if len(self.names) in (count, count + (count == 1)) else []

    def names_the_first(self, count: int) -> bool:
        """Whether the model's single output is named after the first of the two classes."""
        classes = self._classes_of(count)
        chosen_classes = [classes[index] for index in self.columns(count) if classes]
        if chosen_classes == [None] and (count, len(self.names)) == (1, 2):
            chosen_classes = [self.classes[0]] * (self._classes_of(2)[0] == self.classes[1])
        return chosen_classes == [self.classes[0]] and not self.classes[0].isdecimal()

    def is_named(self, count: int) -> bool:
        """Whether names or the `head`, and not order alone, say which output is which class."""
        named = sum(map(bool, self._classes_of(count)))
        return bool(self.settings.head) or named >= max(count - 1, 1)

    def _classes_of(self, count: int) -> list[str | None]:
        spelled = {**self.labels, **dict(zip(self.classes, self.classes, strict=True))}
        class_of_name = {_normalised(label): name for label, name in spelled.items()}
        return [class_of_name.get(_normalised(name)) for name in self.names_of(count)]

    def _by_name(self, count: int) -> list[int]:
        """Matches outputs to classes by name. One unmatched class gets the remaining output."""
        output_classes = self._classes_of(count)
        named = [name for name in output_classes if name]
        if count != len(self.classes) or all(
            c in (None, self.classes[n]) for n, c in enumerate(output_classes)
        ):
            return list(range(count))
        if len(set(named)) < max(len(named), count - 1):
            raise AuditError(
                f"The model {self.model} calls its outputs {listing(self.names, 8)}, and the study "
                f"calls its classes {listing(self.classes, 8)}. As the model's `head`, name one "
                "output for each class."
            )
        return [output_classes.index(name if name in named else None) for name in self.classes]

    def _task_columns(self, count: int) -> list[int]:
        """Never guesses the order of tasks: a wrong order would look like a weak model."""
        head = self.settings.head or self.classes
        if self.settings.multi_label is False:
            raise AuditError(f"Each task has its own sigmoid: remove multi_label of {self.model}.")
        named = set(map(_normalised, head)) <= set(map(_normalised, self.names_of(count)))
        if len(set(head)) != len(self.classes) or not (self.settings.head or named):
            raise AuditError(
                f"The model {self.model} has {count} outputs. As its `head`, name one for each of "
                f"the tasks {listing(self.classes)}, in their order."
            )
        return [self.index_of(name, self.names_of(count), count) for name in head]

    def index_of(self, output: str, names: Sequence[str], count: int) -> int:
        if indices := [
            index for index, name in enumerate(names) if _normalised(name) == _normalised(output)
        ]:
            return indices[0]
        if output.isdecimal() and int(output) < count:
            return int(output)
        raise AuditError(
            f"The model {self.model} has no output {output!r}.{suggestion(output, names)} Give an "
            f"index from 0 to {count - 1}" + f", or one of {listing(names)}" * bool(names) + "."
        )


def _normalised(name: str) -> str:
    """A folder is called `No_Finding` where a table has `No Finding`."""
    return fold(name.replace("_", " "))
