"""Counterfactual fine-tuning (De Sousa Ribeiro et al., ICML 2023).

Frozen predictors should find the new attributes in a counterfactual, while a Lagrange multiplier
holds the mechanism's own loss near what it was. For an attribute that did not change, the target
is the predictor's output on the factual image, since its label would amplify it (Xia et al.,
MICCAI 2024).
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.graph import reaches_image
from shortcut_audit.data.variables import Variable, values_of
from shortcut_audit.generators.causal import CausalModel
from shortcut_audit.generators.config import FineTuning
from shortcut_audit.generators.interventions import other_values
from shortcut_audit.generators.learned import Generator, loss_logger
from shortcut_audit.generators.mechanisms.base import Mechanism
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.config import Augment
from shortcut_audit.models.optimisation import Optimiser
from shortcut_audit.models.torch_classifier import TorchClassifier

# The multiplier follows the modified differential method (Platt and Barr, NIPS 1987), in which
# damping keeps it from oscillating.
DAMPING = 10
MULTIPLIER_RATE = 0.5
# The smooth median averages over this share of the brighter pixels.
MEDIAN_WINDOW = 0.15
# An error in intensity of one standard deviation costs this much.
INTENSITY_WEIGHT = 6
# A real image and its counterfactual get the same random shift. Without it, a pattern on the
# predictor's grid could sway the predictor, and no other network.
JITTER = Augment(shift=0.06)


def fine_tune_generator(
    generator: Generator,
    model: CausalModel,
    predictors: Mapping[str, TorchClassifier],
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    settings: FineTuning,
    seed: int,
) -> None:
    """Fine-tunes the generator in place, on the training split.

    `predictors` has a classifier for each parent of the image, except for a measured intensity.
    """
    checkpointer = Checkpointer("fine-tuning")
    log_loss = loss_logger(generator.settings.name, settings.steps, checkpointer)
    mechanism, device = generator.mechanism, generator.device
    start = deepcopy(mechanism).requires_grad_(False)
    for predictor in predictors.values():
        predictor.to(device).eval().requires_grad_(False)
    values = values_of(samples, model.graph)[samples["split"] == "train"]
    checkpointer.follow("mechanism", mechanism)
    optimiser = Optimiser(mechanism, settings.learning_rate, 0, settings.steps, orthogonal=True)
    checkpointer.follow("optimiser", optimiser)
    state: dict[str, Any] = checkpointer.notes("state", {"multiplier": 1.0, "rng": None, "row": 0})
    random = checkpointer.seed(seed)
    batches = _intervened_batches(model, values, settings.batch_size, random, state)
    for step in checkpointer.steps("fine-tuning steps", settings.steps):
        factual, changed = next(batches)
        batch = Condition(images, factual.index.to_numpy()).batch(np.arange(len(factual)), device)
        before = generator.codes(factual)
        generated = generator.generate(batch, before, generator.codes(changed))
        real, generated = augment(torch.cat([batch, generated], 1), JITTER, random).chunk(2, 1)
        loss = batch.new_zeros(())
        for parent in generator.parents:
            old, new = factual[parent.name], changed[parent.name]
            if parent.name in predictors:
                logits = predictors[parent.name](real).detach(), predictors[parent.name](generated)
                loss = loss + _attribute_loss(parent, *logits, old, new, settings.preservation)
            else:
                loss = loss + _intensity_loss(parent, generated, new)
        excess = _loss_increase(mechanism, start, batch, before, seed + step) - settings.slack
        weight = max(0, state["multiplier"] + DAMPING * excess.item())
        optimiser.step(loss := loss + weight * excess)
        state["multiplier"] = max(0, state["multiplier"] + MULTIPLIER_RATE * excess.item())
        log_loss(loss)


def _intervened_batches(
    model: CausalModel,
    values: pd.DataFrame,
    size: int,
    random: np.random.Generator,
    state: dict[str, Any],
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yields batches of rows without end, each before and after intervening on a random node."""
    while True:
        if state["rng"]:  # After a kill, the interrupted epoch is sampled again as it was.
            earlier = deepcopy(random)
            earlier.bit_generator.state = state["rng"]
            changed = _intervened_epoch(model, values, earlier)
        else:
            state["rng"] = random.bit_generator.state
            changed = _intervened_epoch(model, values, random)
        while len(batch := changed.iloc[state["row"] : state["row"] + size]):
            state["row"] += size
            yield values.loc[batch.index], batch
        state.update(rng=None, row=0)


def _intervened_epoch(
    model: CausalModel, values: pd.DataFrame, random: np.random.Generator
) -> pd.DataFrame:
    nodes = [name for name in model.graph if reaches_image(model.graph, name)]
    new_values = {name: other_values(model.variables[name], values[name], random) for name in nodes}
    return pd.concat(
        model.counterfactual(values.loc[new.index], name, new, int(random.integers(2**31)))
        for name, new in new_values.items()
    ).sample(frac=1, random_state=random)


def _attribute_loss(
    variable: Variable, old: Tensor, new: Tensor, before: pd.Series, after: pd.Series, weight: float
) -> Tensor:
    """`old` and `new` are a predictor's logits. `weight` penalises their unintended drift."""
    kept = torch.tensor(((before == after) | before.isna()).to_numpy(), device=old.device)
    intended = old.new_tensor(variable.targets(after))
    targets = torch.where(kept[:, None], old.softmax(dim=1), intended)
    # A predictor is sure of its training images, so a drift shows in its logits alone.
    drift = (kept * (new - old).var(dim=1)).mean()
    return cross_entropy(new, targets) + weight * drift


def _intensity_loss(variable: Variable, generated: Tensor, wanted: pd.Series) -> Tensor:
    """The median of the brighter pixels moves with all those near it, and not with one alone."""
    levels = 255 * generated.flatten(1).sort(dim=1, descending=True).values
    counts = (levels >= (levels[:, :1] + levels[:, -1:]) / 2).sum(dim=1, keepdim=True)
    ranks = (torch.arange(levels.shape[1], device=levels.device) + 0.5) / counts
    near = (-(((ranks - 0.5) / MEDIAN_WINDOW) ** 2)).softmax(dim=1)
    smooth, exact = (near * levels).sum(dim=1), levels.gather(1, counts // 2)[:, 0]
    errors = smooth + (exact - smooth).detach() - generated.new_tensor(wanted.fillna(0).to_numpy())
    known = generated.new_tensor(wanted.notna().to_numpy())
    return INTENSITY_WEIGHT * (known * errors.abs()).mean() / variable.std


def _loss_increase(
    now: Mechanism, start: Mechanism, images: Tensor, parents: Tensor, seed: int
) -> Tensor:
    """Returns the relative increase under the same noise, which would otherwise swamp it."""
    losses = []
    for mechanism in (now, start):
        torch.manual_seed(seed)
        losses.append(mechanism.loss(images, parents))
    return losses[0] / losses[1] - 1
