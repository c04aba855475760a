"""The causal graph over a study's attributes, and the interventions on it."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Annotated, Literal

from shortcut_audit.core.settings import Name, OneOrMany, Settings
from shortcut_audit.data.config.shifts import Shift

# As a node's `attribute`, this name stands for the study's classes.
LABEL = "label"
# The stores of the intervention that changes nothing are kept under this name.
COMPOSITION = "composition"


class Node(Settings):
    """What a generator and the causal model know of an attribute."""

    kind: Literal["categorical", "binary", "continuous"] = "categorical"
    """The type of its values."""
    attribute: Name | None = None
    """An attribute, or `label`; by default, the node's name."""
    parents: Annotated[list[Name], OneOrMany] = []
    """Its direct causes."""
    image: bool = True
    """Whether it is a parent of the image."""
    range: tuple[float, float] | None = None
    """A continuous node's lowest and highest value."""


class Intervention(Settings):
    """Sets a node to a shift's target, or without a shift to any other of its values."""

    node: Name
    shift: Shift | None = None

    @property
    def key(self) -> str:
        return self.shift.key if self.shift else f"do-{self.node}"


Graph = Mapping[str, Node]


def causal_order(graph: Graph) -> list[str]:
    """Orders the nodes so that parents come before their children."""
    return list(
        TopologicalSorter({name: node.parents for name, node in graph.items()}).static_order()
    )


def descendants(graph: Graph, name: str) -> set[str]:
    children = [child for child, node in graph.items() if name in node.parents]
    return set(children).union(*(descendants(graph, child) for child in children))


def reaches_image(graph: Graph, name: str) -> bool:
    return any(graph[node].image for node in {name} | descendants(graph, name))
