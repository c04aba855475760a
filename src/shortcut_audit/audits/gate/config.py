"""The pairs of models that are compared, and the terms of their comparison."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.settings import Name, OneOrMany, Settings

Metric = Literal["sensitivity", "specificity", "auc"]
GATED: tuple[Metric, ...] = get_args(Metric)


def _as_texts(raw: Any) -> Any:
    """From Python, a level may be any value of a frame."""
    return {str(name): str(level) for name, level in raw.items()} if isinstance(raw, dict) else raw


class AcceptedLoss(Settings):
    group: Annotated[dict[str, str], BeforeValidator(_as_texts)] = {}
    """Where, such as `{site: C}`; by default, on all images."""
    metric: Annotated[list[Metric], OneOrMany] = Field(min_length=1)
    loss: float = Field(gt=0, le=1)
    """Which of `sensitivity`, `specificity` and `auc` may fall, and how far."""
    reason: str = Field(min_length=1)
    """Why, and who accepts it. The report quotes this."""
    of: str | None = None
    model: str | None = None
    """The task or class, and the new model; by default, all."""

    def covers(self, metric: str, task: str | None, class_name: str | None) -> bool:
        # The AUC of two classes, or the mean over all, names no class.
        is_named = self.of in (None, task or class_name) or not (task or class_name)
        return metric in self.metric and is_named


class Terms(Settings):
    pairs: list[tuple[Name, Name]] = []
    """The models, as `[[new, old]]`. This may stand directly under `compare`."""
    balance: Annotated[list[str], OneOrMany] = []
    """Attributes across which the classes are balanced, so that relying on them earns nothing."""
    accept: Annotated[list[AcceptedLoss], OneOrMany] = []
    """A list of losses that you accept."""


class Gate(Criteria, Terms):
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
