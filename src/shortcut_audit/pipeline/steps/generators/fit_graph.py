"""Fits the causal model over the attributes."""

from pathlib import Path

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.graph import Graph
from shortcut_audit.generators.causal.model import CausalModel


def main(graph: Graph, seed: int, samples: Path, causal_model: Path) -> None:
    CausalModel.fitted(read_table(samples), graph, seed).save(causal_model)
