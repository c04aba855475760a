"""The pairs of models that are compared, and the terms of their comparison."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Name, OneOrMany, Settings, require_distinct

Metric = Literal["sensitivity", "specificity", "auc"]
GATED: tuple[Metric, ...] = get_args(Metric)


def _as_texts(raw: Any) -> Any:
    """From Python, a level may be any value of a frame."""
    return {str(name): str(level) for name, level in raw.items()} if isinstance(raw, dict) else raw


class AcceptedLoss(Settings):
    group: Annotated[dict[str, str], BeforeValidator(_as_texts)] = {}
    """Where the loss is accepted, such as `{site: C}`, with the levels as the findings name them.
    By default, it is accepted on all images."""
    metric: Annotated[list[Metric], OneOrMany] = Field(min_length=1)
    """What may fall."""
    loss: float = Field(gt=0, le=1)
    """How far it may fall, such as 0.1 for ten points."""
    reason: str = Field(min_length=1)
    """Why the loss is accepted, and by whom. The findings and the report quote it."""
    of: str | None = None
    """The task or the class that it is accepted for; by default, all."""
    model: str | None = None
    """The new model that it is accepted for; by default, all."""

    def covers(self, metric: str, task: str | None, class_name: str | None) -> bool:
        # The AUC of two classes, or the mean over all, names no class.
        is_named = self.of in (None, task or class_name) or not (task or class_name)
        return metric in self.metric and is_named


class Compare(Settings):
    pairs: list[tuple[Name, Name]] = []
    """Each pair names a new model, and then the model that it has to match. The list may stand
    directly under `compare`: `[[new, old]]`."""
    balance: Annotated[list[str], OneOrMany] = []
    """Attributes across which the classes are balanced, so that the old model earns nothing by
    relying on them."""
    accept: Annotated[list[AcceptedLoss], OneOrMany] = []
    """The losses that you accept on the record."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_list(cls, raw: Any) -> Any:
        if isinstance(raw, dict | cls):
            return raw
        is_one_pair = not isinstance(raw, list) or any(isinstance(name, str) for name in raw)
        pairs = [raw] if is_one_pair else raw
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            raise ValueError("name two models in each pair, as in `compare: [[new, old]]`.")
        return {"pairs": pairs}

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for pair in self.pairs:
            require_distinct("the models of a pair", pair)
        require_distinct("pairs", (" and ".join(pair) for pair in self.pairs))
        if unknown := {loss.model for loss in self.accept} - {None, *dict(self.pairs)}:
            raise ValueError(
                f"`accept` names {unknown.pop()!r}, which is the new model of no pair."
            )
        return self


class Gate(Criteria, Compare):
    """What decides the differences between the models, given their scores."""

    thresholds: dict[str, float | dict[str, float] | None]
    # These are the review's, so that both look at the same groups.
    attributes: list[str] | None = None
    targets: list[tuple[str, list[str]]]
    labelled_by_score: bool

    def among(self, known: Collection[str]) -> list[str]:
        """A candidate of discovery holds other images in each model, so it is not `known`."""
        named = known if self.attributes is None else [*self.attributes, *self.balance]
        return [name for name in dict.fromkeys(named) if name in known]
