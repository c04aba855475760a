"""From what a model gives to the study's classes or tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.tasks import SLACK, sigmoid_with_ranks, with_complement
from shortcut_audit.core.text import fold
from shortcut_audit.models.external.config import OutputSpec

# Beyond this, scores that are never negative are taken for percentages.
LARGEST_LOGIT = 30


@dataclass(frozen=True)
class OutputAdapter:
    model: str
    settings: OutputSpec
    # Of the outputs, where they have any.
    names: Sequence[str]
    classes: Sequence[str]
    # Whether each of the classes is a task of its own.
    tasks: bool = False
    # The class of each label that the dataset spells otherwise.
    labels: Mapping[str, str] = field(default_factory=dict)

    def probabilities(self, table: Floats) -> Floats:
        """For a table, whose only output has a sigmoid of its own."""
        chosen = table[:, self.columns(table.shape[1])]
        if self.tasks:
            return sigmoid_with_ranks(chosen) if self.gives_logits else chosen.clip(max=1)
        if chosen.shape[1] == 1:
            # The other class keeps what rounds away where a large logit becomes 1.
            both = expit(chosen * [-1, 1]) if self.gives_logits else with_complement(chosen[:, 0])
            return (both[:, ::-1] if self.names_the_first(table.shape[1]) else both).clip(0, 1)
        if self.gives_logits:
            return softmax(chosen, axis=1)
        chosen = chosen.clip(min=np.finfo(float).tiny)
        return chosen / chosen.sum(axis=1, keepdims=True)

    def require_as_declared(self, table: Floats) -> None:
        """From the outputs for many images."""
        opening = f"The model {self.model} is declared to give {self.settings.output}, but"
        span = f"its outputs run from {table.min():.3g} to {table.max():.3g}"
        if not np.isfinite(table).all():
            raise AuditError(f"{opening} some outputs are not numbers. Check its `input`.")
        if table.min() >= 0 and LARGEST_LOGIT < table.max() <= 100:
            raise AuditError(f"{opening} {span}, as percentages do. Divide them by 100.")
        within = bool(table.min() >= 0 and table.max() <= 1 + 1e-6)
        # Logits that barely vary are a fault of their own, with other advice.
        if self.gives_logits == within and not (within and np.ptp(table) < 1e-3):
            other = "probabilities" if within else "logits"
            raise AuditError(f"{opening} {span}. Set `output: {other}`.")
        several, sums = len(self.columns(table.shape[1])) > 1, table.sum(axis=1)
        short = sums.min() < 1 - SLACK and not self.settings.head
        if (
            not self.gives_logits
            and several
            and not self.tasks
            and (sums.max() > 1 + SLACK or short)
        ):
            raise AuditError(
                f"{opening} they do not add up to 1, as in a multi-label model. Name the output "
                "for the second class as its `head`, or list its findings as dataset.tasks."
            )

    @cached_property
    def gives_logits(self) -> bool:
        return self.settings.output == "logits"

    def columns(self, count: int) -> list[int]:
        head, classes = self.settings.head, self.classes
        if self.tasks:
            return self._task_columns(count)
        names = self.names_of(count)
        columns = [self.place(own, names, count) for own in head] if head else self._by_name(count)
        found = self._classes_of(count)
        if found and sorted(found[place] or "" for place in columns) == sorted(classes):
            columns = sorted(columns, key=lambda place: classes.index(found[place] or ""))
        told = f"The model {self.model} has {count} outputs"
        told += f" ({listing(names, 8)})" * bool(names)
        if (len(columns), len(classes)) == (1, 2):
            if count > 1 and self.gives_logits and self.settings.multi_label is None:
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

    def names_of(self, count: int) -> Sequence[str]:
        """One sigmoid beside the names of two classes is that of the second."""
        return self.names[-count:] if len(self.names) in (count, count + (count == 1)) else []

    def names_the_first(self, count: int) -> bool:
        """Whether its one output is called as the first of the two classes."""
        classes = self._classes_of(count)
        found = [classes[place] for place in self.columns(count) if classes]
        if found == [None] and (count, len(self.names)) == (1, 2):
            found = [self.classes[0]] * (self._classes_of(2)[0] == self.classes[1])
        return found == [self.classes[0]] and not self.classes[0].isdecimal()

    def is_named(self, count: int) -> bool:
        """Whether names or the study say which output is which class, and not their order alone."""
        named = sum(map(bool, self._classes_of(count)))
        return bool(self.settings.head) or named >= max(count - 1, 1)

    def _classes_of(self, count: int) -> list[str | None]:
        spelled = {**self.labels, **dict(zip(self.classes, self.classes, strict=True))}
        known = {_bare(label): name for label, name in spelled.items()}
        return [known.get(_bare(name)) for name in self.names_of(count)]

    def _by_name(self, count: int) -> list[int]:
        """Where all classes but one are named, that one is the output that is left."""
        found = self._classes_of(count)
        named = [name for name in found if name]
        if count != len(self.classes) or all(
            c in (None, self.classes[n]) for n, c in enumerate(found)
        ):
            return list(range(count))
        if len(set(named)) < max(len(named), count - 1):
            raise AuditError(
                f"The model {self.model} calls its outputs {listing(self.names, 8)}, and the study "
                f"its classes {listing(self.classes, 8)}. As its `head`, name one for each class."
            )
        return [found.index(name if name in named else None) for name in self.classes]

    def _task_columns(self, count: int) -> list[int]:
        """Their order is never guessed: by chance, a wrong one would look like a weak model."""
        head = self.settings.head or self.classes
        if self.settings.multi_label is False:
            raise AuditError(f"Each task has its own sigmoid: remove multi_label of {self.model}.")
        named = set(map(_bare, head)) <= set(map(_bare, self.names_of(count)))
        if len(set(head)) != len(self.classes) or not (self.settings.head or named):
            raise AuditError(
                f"The model {self.model} has {count} outputs. As its `head`, name one for each of "
                f"the tasks {listing(self.classes)}, in their order."
            )
        return [self.place(name, self.names_of(count), count) for name in head]

    def place(self, given: str, names: Sequence[str], count: int) -> int:
        if places := [place for place, name in enumerate(names) if _bare(name) == _bare(given)]:
            return places[0]
        if given.isdecimal() and int(given) < count:
            return int(given)
        raise AuditError(
            f"The model {self.model} has no output {given!r}.{suggestion(given, names)} Give an "
            f"index from 0 to {count - 1}" + f", or one of {listing(names)}" * bool(names) + "."
        )


def _bare(name: str) -> str:
    """A folder is called `No_Finding` where a table has `No Finding`."""
    return fold(name.replace("_", " "))
