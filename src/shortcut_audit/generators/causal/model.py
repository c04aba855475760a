"""Fits a mechanism to each node that has parents, and answers counterfactual questions with them.

A root is its own noise, and needs no mechanism.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.config.graph import Graph, Intervention, Node, causal_order
from shortcut_audit.data.variables import Variable, codes_of, values_of, variables_of
from shortcut_audit.generators.causal.continuous import ConditionalFlow
from shortcut_audit.generators.causal.discrete import GumbelMax
from shortcut_audit.generators.interventions import new_values
from shortcut_audit.models.optimisation import Optimiser
from shortcut_audit.models.tensors import load_tensors, save_tensors

STEPS, STEPS_PER_CHECK, BATCH_SIZE, RATE, DECAY = 1000, 50, 512, 5e-3, 0.01


class CausalModel:
    def __init__(self, graph: Graph, variables: Mapping[str, Variable], seed: int = 0) -> None:
        self.graph, self.variables = graph, variables
        self.mechanisms = {
            name: self._untrained(name, seed).double()
            for name in causal_order(graph)
            if graph[name].parents
        }

    @classmethod
    def fitted(cls, samples: pd.DataFrame, graph: Graph, seed: int) -> "CausalModel":
        """Maximises the likelihood on the training split, with early stopping on validation."""
        model, values = cls(graph, variables_of(samples, graph), seed), values_of(samples, graph)
        for name in model.mechanisms:
            torch.manual_seed(seed_for(seed, "batches", name))
            model._fit(name, *(values[samples["split"] == split] for split in ("train", "val")))
        return model

    def save(self, path: Path) -> None:
        description = {
            "graph": {name: node.model_dump() for name, node in self.graph.items()},
            "variables": [asdict(variable) for variable in self.variables.values()],
        }
        save_tensors(nn.ModuleList(self.mechanisms.values()).state_dict(), description, path)

    @classmethod
    def load(cls, path: Path) -> "CausalModel":
        tensors, description = load_tensors(path)
        graph = {name: Node(**node) for name, node in description["graph"].items()}
        model = cls(
            graph, {fields["name"]: Variable(**fields) for fields in description["variables"]}
        )
        nn.ModuleList(model.mechanisms.values()).load_state_dict(tensors)
        return model

    def intervene(
        self, samples: pd.DataFrame, intervention: Intervention, split: str, seed: int
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The attributes of the rows that the intervention changes, before and after."""
        values = new_values(samples, self.graph, intervention, split, seed)
        factual = values_of(samples, self.graph).loc[values.index]
        noise = seed_for(seed, "noise", intervention.key)
        return factual, self.counterfactual(factual, intervention.node, values, noise)

    @torch.no_grad()
    def counterfactual(
        self, factual: pd.DataFrame, node: str, values: pd.Series, seed: int
    ) -> pd.DataFrame:
        """All attributes, had `node` been `values`. An unknown value stays unknown."""
        torch.manual_seed(seed)
        result = factual.assign(**{node: values})
        for name, mechanism in self.mechanisms.items():
            before, after = (self._parents(name, table) for table in (factual, result))
            # Rows whose parents did not change are skipped, which also spares them rounding errors.
            moved = self._known(name, factual) & (before != after).any(dim=1).numpy()
            if name != node and moved.any():
                noise = mechanism.abduct(self._node_values(name, factual[moved]), before[moved])
                new, levels = mechanism.predict(noise, after[moved]), self.variables[name].levels
                result.loc[moved, name] = np.array(levels)[new.numpy()] if levels else new.numpy()
        return result

    def _untrained(self, name: str, seed: int) -> GumbelMax | ConditionalFlow:
        torch.manual_seed(seed_for(seed, "start", name))
        node, levels = self.graph[name], self.variables[name].levels
        width = sum(self.variables[parent].width for parent in node.parents)
        return GumbelMax(width, len(levels)) if levels else ConditionalFlow(width, node.range)

    def _fit(self, name: str, training: pd.DataFrame, validation: pd.DataFrame) -> None:
        (values, parents), held_out = (
            (self._node_values(name, known), self._parents(name, known))
            for known in (table[self._known(name, table)] for table in (training, validation))
        )
        if not len(held_out[0]):
            raise AuditError(f"The node {name} has no value in the validation split. Add data.")
        mechanism = self.mechanisms[name]
        if isinstance(mechanism, ConditionalFlow):
            mechanism.standardise_on(values)
        optimiser, checks = Optimiser(mechanism, RATE, DECAY, STEPS), []
        for step in range(1, STEPS + 1):
            rows = torch.randint(len(values), [BATCH_SIZE])
            optimiser.step(mechanism.loss(values[rows], parents[rows]))
            if step % STEPS_PER_CHECK == 0:
                checks.append((mechanism.loss(*held_out).item(), deepcopy(mechanism.state_dict())))
        mechanism.load_state_dict(min(checks, key=lambda check: check[0])[1])

    def _known(self, name: str, table: pd.DataFrame) -> np.ndarray:
        return np.array(self.variables[name].labels(table[name]).notna())

    def _node_values(self, name: str, table: pd.DataFrame) -> Tensor:
        variable = self.variables[name]
        if variable.levels:
            return torch.tensor(variable.labels(table[name]).to_numpy(np.int64))
        return torch.tensor(table[name].to_numpy(np.float64))

    def _parents(self, name: str, table: pd.DataFrame) -> Tensor:
        parents = [self.variables[parent] for parent in self.graph[name].parents]
        return torch.from_numpy(codes_of(table, parents)).double()
