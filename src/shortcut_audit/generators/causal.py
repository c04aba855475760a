"""The structural causal model over the attributes, which answers counterfactual questions.

Each node with parents has a mechanism. A root is its own noise, and needs none.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from zuko.distributions import DiagNormal
from zuko.flows import ElementWiseTransform, Flow, UnconditionalDistribution
from zuko.transforms import MonotonicRQSTransform

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.config.graph import Graph, Intervention, Node, causal_order
from shortcut_audit.data.variables import Variable, codes_of, values_of, variables_of
from shortcut_audit.generators.interventions import new_values
from shortcut_audit.models.optimisation import Optimiser
from shortcut_audit.models.tensors import load_tensors, save_tensors

# A node has few parents, so small networks and splines suffice.
HIDDEN = 32
KNOTS = 8
# A value on a bound of its range would have an infinite logit.
EDGE = 1e-4
# Each mechanism trains for seconds, and keeps the weights that did best on validation.
STEPS = 1000
STEPS_PER_CHECK = 50
BATCH_SIZE = 512
RATE = 5e-3
DECAY = 0.01


class GumbelMax(nn.Module):
    """Models a discrete node as v = argmax(logits(pa) + g), with Gumbel noise g.

    After Oberst and Sontag (ICML 2019), with the exact posterior of Maddison et al. (NIPS 2014).
    """

    def __init__(self, parents: int, levels: int) -> None:
        super().__init__()
        self.logits = nn.Sequential(
            nn.Linear(parents, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, levels)
        )

    def loss(self, values: Tensor, parents: Tensor) -> Tensor:
        return cross_entropy(self.logits(parents), values)

    def abduct(self, values: Tensor, parents: Tensor) -> Tensor:
        """Samples g given that `values` won: the maximum first, then the others below it."""
        logits = self.logits(parents)
        top = _gumbel(logits.logsumexp(dim=1, keepdim=True))
        below = -torch.logaddexp(-top, -_gumbel(logits))
        # The margin keeps rounding from reversing a near tie.
        return below.minimum(top - 1e-9).scatter(1, values[:, None], top) - logits

    def predict(self, noise: Tensor, parents: Tensor) -> Tensor:
        return (self.logits(parents) + noise).argmax(dim=1)


def _gumbel(location: Tensor) -> Tensor:
    return location - torch.empty_like(location).exponential_().log()


class ConditionalFlow(nn.Module):
    """Models a continuous node as v = f(u; pa), a normalising flow with Gaussian noise u.

    A value is mapped to its noise by a logit if the node has a range, a standard score, an affine
    map and a monotonic spline (Durkan et al., NeurIPS 2019). The parents set the last two.
    """

    moments: Tensor

    def __init__(self, parents: int, bounds: tuple[float, float] | None) -> None:
        super().__init__()
        spline = {"univariate": MonotonicRQSTransform, "shapes": [[KNOTS], [KNOTS], [KNOTS - 1]]}
        stages = [
            ElementWiseTransform(1, parents, hidden_features=[HIDDEN], **options)
            for options in ({}, spline)
        ]
        for stage in stages:  # Both start as the identity.
            for parameter in stage.hyper[-1].parameters():
                nn.init.zeros_(parameter)
        base = UnconditionalDistribution(DiagNormal, torch.zeros(1), torch.ones(1), buffer=True)
        self.flow, self.bounds = Flow(stages, base), bounds
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))

    def standardise_on(self, values: Tensor) -> None:
        free = self._unbounded(values)
        self.moments = torch.stack([free.mean(), free.std().nan_to_num().clamp(min=1e-9)])

    def loss(self, values: Tensor, parents: Tensor) -> Tensor:
        """Returns the negative log-likelihood, up to a term that no parameter moves."""
        return -self.flow(parents).log_prob(self._scores(values)).mean()

    def abduct(self, values: Tensor, parents: Tensor) -> Tensor:
        return self.flow(parents).transform(self._scores(values))

    def predict(self, noise: Tensor, parents: Tensor) -> Tensor:
        free = self.flow(parents).transform.inv(noise)[:, 0] * self.moments[1] + self.moments[0]
        if not self.bounds:
            return free
        low, high = self.bounds
        return (low + (high - low) * (free.sigmoid() - EDGE) / (1 - 2 * EDGE)).clamp(low, high)

    def _scores(self, values: Tensor) -> Tensor:
        return ((self._unbounded(values) - self.moments[0]) / self.moments[1])[:, None]

    def _unbounded(self, values: Tensor) -> Tensor:
        if not self.bounds:
            return values
        low, high = self.bounds
        return (EDGE + (1 - 2 * EDGE) * (values - low) / (high - low)).logit()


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
    def from_path(cls, path: Path) -> "CausalModel":
        tensors, description = load_tensors(path)
        graph = {name: Node(**node) for name, node in description["graph"].items()}
        variables = {fields["name"]: Variable(**fields) for fields in description["variables"]}
        model = cls(graph, variables)
        nn.ModuleList(model.mechanisms.values()).load_state_dict(tensors)
        return model

    def intervene(
        self, samples: pd.DataFrame, intervention: Intervention, split: str, seed: int
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Returns the attributes of the rows that the intervention changes, before and after."""
        values = new_values(samples, self.graph, intervention, split, seed)
        factual = values_of(samples, self.graph).loc[values.index]
        noise = seed_for(seed, "noise", intervention.key)
        return factual, self.counterfactual(factual, intervention.node, values, noise)

    @torch.no_grad()
    def counterfactual(
        self, factual: pd.DataFrame, node: str, values: pd.Series, seed: int
    ) -> pd.DataFrame:
        """Returns all attributes, had `node` been `values`. An unknown value stays unknown."""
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
