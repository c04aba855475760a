"""The nodes of the causal graph as codes for generators and classes for attribute classifiers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.data.config.graph import LABEL, Graph, Node
from shortcut_audit.data.metadata.cells import natural
from shortcut_audit.data.samples import attribute, class_names
from shortcut_audit.data.tables.numbers import numbers

MAX_NODE_LEVELS = 200
# An attribute classifier predicts a number as a histogram over this many points (Imani and White,
# ICML 2018).
GRID_POINTS = 48
# This many points lie beyond each end of the values, so that the ends keep whole Gaussians.
GRID_MARGIN = 3
INTERVALS = 9


@dataclass(frozen=True)
class Variable:
    """A node as the training split shows it. A variable without `levels` is continuous."""

    name: str
    levels: list[str]
    low: float = 0
    high: float = 1
    mean: float = 0
    std: float = 1

    @property
    def width(self) -> int:
        return len(self.levels) or 2

    def encode(self, values: pd.Series) -> NDArray[np.float32]:
        """Encodes values as one-hot, or as a standard score beside a 1. An unknown is all zeros."""
        if self.levels:
            return self.targets(values)
        scores = ((values - self.mean) / self.std).fillna(0)
        return np.stack([scores, values.notna()], axis=1).astype(np.float32)

    @property
    def grid(self) -> NDArray[np.float64]:
        step = (self.high - self.low) / (GRID_POINTS - 1 - 2 * GRID_MARGIN)
        return self.low + step * (np.arange(GRID_POINTS) - GRID_MARGIN)

    @property
    def classes(self) -> list[str]:
        return self.levels or [repr(point) for point in self.grid.tolist()]

    def targets(self, values: pd.Series) -> NDArray[np.float32]:
        """Returns a perfect classifier's probabilities, which are all zero for an unknown."""
        if self.levels:
            return np.stack([values == level for level in self.levels], axis=1).astype(np.float32)
        grid = self.grid
        steps = (values.clip(grid[0], grid[-1]).to_numpy()[:, None] - grid) / (grid[1] - grid[0])
        gaussians = np.exp(-0.5 * steps**2)
        return np.nan_to_num(gaussians / gaussians.sum(axis=1, keepdims=True)).astype(np.float32)

    def labels(self, values: pd.Series) -> pd.Series:
        targets = self.targets(values)
        return pd.Series(targets.argmax(axis=1), values.index, "Int64").where(targets.any(axis=1))

    def reading(self, probabilities: NDArray[np.float64]) -> NDArray[np.generic]:
        if self.levels:
            return np.array(self.levels, dtype=object)[probabilities.argmax(axis=1)]
        return probabilities @ self.grid

    def bins(self, values: pd.Series, among: pd.Series) -> pd.Series:
        """Returns the classes, or for a continuous node the bins of Melistas et al.

        The borders of those bins are the means of the values within equal intervals.
        """
        if self.levels:
            return self.labels(values)
        intervals = ((among - self.low) / (self.high - self.low) * INTERVALS).clip(0, INTERVALS - 1)
        borders = among.groupby(intervals // 1).mean()
        return pd.Series(borders.searchsorted(values), values.index, "Int64").where(values.notna())


def values_of(samples: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    """Returns a column for each node, with numbers if it is continuous, else text."""
    columns = {name: _values(samples, name, node) for name, node in graph.items()}
    return pd.DataFrame(columns, index=samples.index)


def variables_of(samples: pd.DataFrame, graph: Graph) -> dict[str, Variable]:
    trained = values_of(samples, graph)[samples["split"] == "train"]
    return {
        name: _variable(name, node, trained[name].dropna(), samples) for name, node in graph.items()
    }


def codes_of(values: pd.DataFrame, variables: list[Variable]) -> NDArray[np.float32]:
    slots = [variable.encode(values[variable.name]) for variable in variables]
    return np.concatenate([np.zeros((len(values), 0), np.float32), *slots], axis=1)


def intensity(image: NDArray[np.uint8]) -> float:
    """Measures intensity as Morpho-MNIST does: the median of pixels in the range's upper half."""
    return float(np.median(image[image >= (int(image.min()) + int(image.max())) / 2]))


def _values(samples: pd.DataFrame, name: str, node: Node) -> pd.Series:
    source = node.attribute or name
    cells = samples["class_name"] if source == LABEL else attribute(samples, source)
    if node.kind != "continuous":
        return cells
    # Messages then name the image, since the table's row numbers are gone.
    values = numbers(cells.fillna("").set_axis("of " + samples["path"])).set_axis(samples.index)
    if node.range and (values.notna() & ~values.between(*node.range)).any():
        raise AuditError(
            f"The node {name} runs from {values.min():g} to {values.max():g}, which leaves its "
            f"range of {node.range[0]:g} to {node.range[1]:g}. Widen the range, or filter the rows."
        )
    return values


def _variable(name: str, node: Node, trained: pd.Series, samples: pd.DataFrame) -> Variable:
    distinct = trained.unique().tolist()
    if len(distinct) < 2 or (node.kind == "binary" and len(distinct) > 2):
        raise AuditError(
            f"The {node.kind} node {name} has these values in the training split: "
            f"{listing(distinct, 8)}. It needs two{'' if node.kind == 'binary' else ' or more'}."
        )
    if node.kind == "continuous":
        return Variable(name, [], *trained.agg(["min", "max", "mean", "std"]).tolist())
    if len(distinct) > MAX_NODE_LEVELS:
        raise AuditError(
            f"The node {name} has {len(distinct):,} values, and a categorical one takes up to "
            f"{MAX_NODE_LEVELS}. Set its kind to continuous, or give the attribute `bins` "
            "or a `map`."
        )
    if (node.attribute or name) == LABEL:
        return Variable(name, [level for level in class_names(samples) if level in distinct])
    return Variable(name, sorted(distinct, key=natural))
