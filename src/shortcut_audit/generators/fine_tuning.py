"""Counterfactual fine-tuning (De Sousa Ribeiro et al., ICML 2023).

Frozen predictors should read the new attributes from a counterfactual, while a Lagrange multiplier
holds the mechanism's own loss near what it was. For an attribute that did not change, the target
is the predictor's answer on the factual image, since its label would amplify it (Xia et al.,
MICCAI 2024).
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.variables import Variable, values_of
from shortcut_audit.generators.causal.model import CausalModel
from shortcut_audit.generators.interventions import other_values
from shortcut_audit.generators.learned import Generator, require_finite
from shortcut_audit.generators.mechanisms.base import Mechanism
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.optimisation import Descent
from shortcut_audit.study.generators import FineTuning
from shortcut_audit.study.graph import reaches_image
from shortcut_audit.study.models import Augment

DAMPING, MULTIPLIER_RATE = 10, 0.5
JITTER = Augment(shift=0.06)


def fine_tune(
    generator: Generator,
    model: CausalModel,
    predictors: Mapping[str, Classifier],
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    settings: FineTuning,
    seed: int,
) -> None:
    """In place, on the training split. `predictors` has one for each parent of the image."""
    mechanism, device = generator.mechanism, generator.device
    start = deepcopy(mechanism).requires_grad_(False)
    for predictor in predictors.values():
        predictor.to(device).eval().requires_grad_(False)
    values = values_of(samples, model.graph)[samples["split"] == "train"]
    descent, multiplier = (
        Descent(mechanism, settings.learning_rate, 0, settings.steps, orthogonal=True),
        1.0,
    )
    random = np.random.default_rng(seed)
    questions = _questions(model, values, settings.batch_size, random)
    for step in progress(range(settings.steps), settings.steps, "fine-tuning steps"):
        factual, changed = next(questions)
        batch = Condition(images, factual.index.to_numpy()).batch(np.arange(len(factual)), device)
        before = generator.codes(factual)
        drawn = generator.redraw(batch, before, generator.codes(changed))
        # Shifted alike: a pattern on the predictor's own grid would sway it, and nothing else.
        real, drawn = augment(torch.cat([batch, drawn], dim=1), JITTER, random).chunk(2, dim=1)
        misread = sum(
            _misreading(
                v,
                predictors[v.name],
                real,
                drawn,
                factual[v.name],
                changed[v.name],
                settings.preservation,
            )
            for v in generator.parents
        )
        excess = _worsening(mechanism, start, batch, before, seed + step) - settings.slack
        weight = max(0, multiplier + DAMPING * excess.item())
        descent.step(loss := misread + weight * excess)
        multiplier = max(0, multiplier + MULTIPLIER_RATE * excess.item())
        require_finite([loss], generator.settings.name)


def _questions(
    model: CausalModel, values: pd.DataFrame, size: int, random: np.random.Generator
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Endless batches of rows, each as it is and after an intervention on a random node."""
    nodes = [name for name in model.graph if reaches_image(model.graph, name)]
    while True:
        drawn = {name: other_values(model.variables[name], values[name], random) for name in nodes}
        changed = pd.concat(
            model.counterfactual(values.loc[new.index], name, new, int(random.integers(2**31)))
            for name, new in drawn.items()
        ).sample(frac=1, random_state=random)
        for first in range(0, len(changed), size):
            batch = changed.iloc[first : first + size]
            yield values.loc[batch.index], batch


def _misreading(
    variable: Variable,
    predictor: Classifier,
    real: Tensor,
    drawn: Tensor,
    before: pd.Series,
    after: pd.Series,
    preservation: float,
) -> Tensor:
    kept = torch.tensor(((before == after) | before.isna()).to_numpy(), device=real.device)
    old, new = predictor(real).detach(), predictor(drawn)
    targets = torch.where(
        kept[:, None], old.softmax(dim=1), real.new_tensor(variable.targets(after))
    )
    # A predictor is sure of its training images, so a drift shows in its logits alone.
    drift = (kept * (new - old).var(dim=1)).mean()
    return cross_entropy(new, targets) + preservation * drift


def _worsening(
    now: Mechanism, start: Mechanism, images: Tensor, parents: Tensor, seed: int
) -> Tensor:
    """By what share the loss has grown. Both draw the same noise, or that would swamp it."""
    losses = []
    for mechanism in (now, start):
        torch.manual_seed(seed)
        losses.append(mechanism.loss(images, parents))
    return losses[0] / losses[1] - 1
