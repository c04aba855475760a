"""The causal graph over a study's attributes, and the interventions on it."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.study.base import Name, OneOrMany, Settings, require_distinct
from shortcut_audit.study.models import Augment, Recipe
from shortcut_audit.study.shifts import Shift

# As a node's `attribute`: the study's classes.
LABEL = "label"
# Where the stores of the intervention that changes nothing are kept.
COMPOSITION = "composition"


class Node(Settings):
    """What a generator and the causal model know of an attribute."""

    kind: Literal["categorical", "binary", "continuous"] = "categorical"
    """Of its values."""
    attribute: Name | None = None
    """An attribute of the dataset, or `label` for its classes. By default, the node's name."""
    parents: Annotated[list[Name], OneOrMany] = []
    """Other nodes."""
    image: bool = True
    """Whether it is a parent of the image. If not, it acts only through its children."""
    range: tuple[float, float] | None = None
    """The lowest and highest value that a continuous node can have."""


class JudgedNode(Node):
    """A node as the study declares it, with how it is read from an image."""

    measure: Literal["judge", "intensity"] = "judge"
    """`intensity` is read from the pixels."""
    augment: Augment | None = None
    """Replaces the augmentation of this node's judge and predictor."""

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if self.kind != "continuous" and (self.range or self.measure != "judge"):
            raise ValueError("only a node of kind 'continuous' takes a `range` or a `measure`.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is the lowest and then the highest possible value.")
        require_distinct("parents", self.parents)
        return self

    @property
    def causal(self) -> Node:
        return Node(**self.model_dump(include=set(Node.model_fields)))

    def read_by(self, recipe: Recipe) -> Recipe:
        """A change that is harmless for one attribute may hide another."""
        training = recipe.training.model_copy(update={"augment": self.augment})
        return recipe.model_copy(update={"training": training}) if self.augment else recipe


class Intervention(Settings):
    """Sets a node to a shift's target, or without a shift to any other of its values."""

    node: Name
    shift: Shift | None = None

    @property
    def key(self) -> str:
        return self.shift.key if self.shift else f"do-{self.node}"


Graph = Mapping[str, Node]


def causal_order(graph: Graph) -> list[str]:
    """Parents before their children."""
    return list(
        TopologicalSorter({name: node.parents for name, node in graph.items()}).static_order()
    )


def descendants(graph: Graph, name: str) -> set[str]:
    children = [child for child, node in graph.items() if name in node.parents]
    return set(children).union(*(descendants(graph, child) for child in children))


def reaches_image(graph: Graph, name: str) -> bool:
    return any(graph[own].image for own in {name} | descendants(graph, name))


def _from_kind(given: Any) -> Any:
    return {"kind": given} if isinstance(given, str) else given or {}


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
        raise ValueError(f"it has the cycle {cycle}. Remove one of these parents.") from None
    return graph


DeclaredGraph = Annotated[
    dict[Name, Annotated[JudgedNode, BeforeValidator(_from_kind)]], AfterValidator(_acyclic)
]
