"""The causal graph as a study declares it, with how each node is read from an image."""

from graphlib import CycleError
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.settings import Name, require_distinct
from shortcut_audit.data.config.graph import Graph, Node, causal_order
from shortcut_audit.models.config import Augment, ModelConfig


class MeasuredNode(Node):
    """A node as the study declares it, with how it is read from an image."""

    measure: Literal["judge", "intensity"] = "judge"
    """`intensity` is read from the pixels."""
    augment: Augment | None = None
    """Replaces the augmentation of this node's attribute classifier and predictor."""

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if self.kind != "continuous" and (self.range or self.measure != "judge"):
            raise ValueError("only a node of kind 'continuous' takes a `range` or a `measure`.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must give the lowest and then the highest possible value.")
        require_distinct("parents", self.parents)
        return self

    @property
    def causal(self) -> Node:
        return Node(**self.model_dump(include=set(Node.model_fields)))

    def read_by(self, config: ModelConfig) -> ModelConfig:
        """Applies this node's augmentation: one that suits an attribute may hide another."""
        training = config.training.model_copy(update={"augment": self.augment})
        return config.model_copy(update={"training": training}) if self.augment else config


def _from_kind(entry: Any) -> Any:
    return {"kind": entry} if isinstance(entry, str) else entry or {}


def _acyclic(graph: Graph) -> Graph:
    require_distinct("the names of nodes", graph)
    require_distinct("the attributes of nodes", (n.attribute or name for name, n in graph.items()))
    for name, node in graph.items():
        if unknown := [parent for parent in node.parents if parent not in graph]:
            raise ValueError(
                f"{name!r} has the unknown parent {listing(unknown)}."
                f"{suggestion(unknown[0], graph)} Declare it too; the graph has {listing(graph)}."
            )
    try:
        causal_order(graph)
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise ValueError(f"the graph has the cycle {cycle}. Remove one of these parents.") from None
    return graph


DeclaredGraph = Annotated[
    dict[Name, Annotated[MeasuredNode, BeforeValidator(_from_kind)]], AfterValidator(_acyclic)
]
