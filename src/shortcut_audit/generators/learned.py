"""Trains, stores and applies a learned image mechanism."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.settings import Device
from shortcut_audit.data.conditions import Condition, Edit, to_uint8
from shortcut_audit.data.config.graph import Graph, Node
from shortcut_audit.data.variables import Variable, codes_of, values_of, variables_of
from shortcut_audit.generators.config import CYCLES, InferenceSettings, Learned
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.flow import FlowMatching
from shortcut_audit.generators.mechanisms.gan import EncoderGAN
from shortcut_audit.generators.mechanisms.hvae import HierarchicalVAE
from shortcut_audit.generators.mechanisms.local import LocalEdit
from shortcut_audit.generators.mechanisms.vae import ConditionalVAE
from shortcut_audit.models.augmentation import augment
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.devices import CPU, computing_in, laid_out, resolve_device
from shortcut_audit.models.feeding import Feed, batches_of
from shortcut_audit.models.tensors import load_tensors, save_tensors

# Reading the loss after every step would make the CPU wait for a GPU.
LOGGED_EVERY = 25
# A rarer combination of levels is not sampled more often than one of this size, or it is memorised.
FEWEST_EVENED = 50
MECHANISMS: dict[str, Callable[[Shape, Any], Mechanism]] = {
    "vae": ConditionalVAE,
    "hvae": HierarchicalVAE,
    "gan": EncoderGAN,
    "flow": FlowMatching,
    "local": LocalEdit,
}


def new_mechanism(shape: Shape, settings: Learned, device: torch.device = CPU) -> Mechanism:
    mechanism = MECHANISMS[settings.kind](shape, settings)
    mechanism.inference = settings.inference
    return laid_out(mechanism.to(device))


@dataclass(frozen=True)
class Generator:
    mechanism: Mechanism
    parents: list[Variable]
    settings: Learned

    def save(self, path: Path) -> None:
        description = {
            "settings": self.settings.model_dump(mode="json"),
            "parents": [asdict(parent) for parent in self.parents],
            "shape": asdict(self.mechanism.shape),
        }
        save_tensors(self.mechanism.state_dict(), description, path)

    @classmethod
    def load(cls, path: Path, inference: InferenceSettings, device: torch.device) -> "Generator":
        tensors, description = load_tensors(path)
        settings: Learned = TypeAdapter(Learned).validate_python(description["settings"])
        mechanism = new_mechanism(Shape(**description["shape"]), settings, device)
        mechanism.load_state_dict(tensors)
        mechanism.inference = inference
        parents = [Variable(**fields) for fields in description["parents"]]
        return cls(mechanism, parents, settings)

    @classmethod
    def from_files(
        cls, checkpoint: Path, inference: InferenceSettings, device: Device
    ) -> "Generator":
        return cls.load(checkpoint, inference, resolve_device(device))

    @property
    def device(self) -> torch.device:
        return next(self.mechanism.parameters()).device

    def codes(self, values: pd.DataFrame) -> Tensor:
        return torch.from_numpy(codes_of(values, self.parents)).to(self.device)

    def generate(self, images: Tensor, before: Tensor, after: Tensor) -> Tensor:
        generated = self.mechanism.predict(self.mechanism.abduct(images, before), after)
        _require_finite(generated, self.settings.name)
        return generated

    @torch.no_grad()
    def counterfactuals(
        self, images: NDArray[np.uint8], factual: pd.DataFrame, changed: pd.DataFrame
    ) -> Iterator[NDArray[np.uint8]]:
        """Yields batches of counterfactuals of `factual`, with the attributes of `changed`."""
        for batch, before, after in self._batches(images, factual, changed):
            yield to_uint8(self.generate(batch, before, after))

    @torch.no_grad()
    def cycles(
        self, images: NDArray[np.uint8], factual: pd.DataFrame, changed: pd.DataFrame | None = None
    ) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Returns the images after each of CYCLES, and how far they moved (L1, 0 to 255).

        A cycle is a null edit, or with `changed` the way there and back. Nothing is rounded on the
        way, since rounding would hide small errors.
        """
        ends, distances = [], []
        others = factual if changed is None else changed
        for start, before, after in self._batches(images, factual, others):
            batch, stops = start, []
            for cycle in range(1, max(CYCLES) + 1):
                if changed is not None:
                    batch = self.generate(batch, before, after)
                batch = self.generate(batch, after, before)
                if cycle in CYCLES:
                    stops.append(batch)
            ends.append(to_uint8(torch.stack(stops)))
            distances.append(255 * (torch.stack(stops) - start).abs().mean(dim=(2, 3, 4)).cpu())
        return np.concatenate(ends, axis=1), np.concatenate(distances, axis=1)

    def _batches(
        self, images: NDArray[np.uint8], factual: pd.DataFrame, changed: pd.DataFrame
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        condition = Condition(images, factual.index.to_numpy())
        before, after = self.codes(factual), self.codes(changed)
        start = 0
        for batch in batches_of(condition, self.device):
            yield batch, before[start : start + len(batch)], after[start : start + len(batch)]
            start += len(batch)


def fit_generator(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    graph: Graph,
    settings: Learned,
    seed: int,
    device: torch.device,
    edit: Edit | None = None,
    weights: NDArray[np.float64] | None = None,
) -> Generator:
    """Trains on the training split of every domain. Labels are used only if the graph has them.

    Each training row is sampled in proportion to its entry in `weights`.
    """
    checkpointer = Checkpointer("generator")
    random = checkpointer.seed(seed)
    parents = [v for name, v in variables_of(samples, graph).items() if graph[name].image]
    shape = Shape(images.shape[1], images.shape[-1], {v.name: v.width for v in parents})
    generator = Generator(new_mechanism(shape, settings, device), parents, settings)
    values = values_of(samples, graph)[samples["split"] == "train"]
    condition, codes = Condition(images, values.index.to_numpy(), edit), generator.codes(values)
    if weights is None and settings.even_levels:
        weights = _even_weights(values[[parent.name for parent in parents if parent.levels]])
    vary = partial(augment, settings=settings.augment, random=random)
    probabilities = None if weights is None else weights / weights.sum()
    order = (random.choice(len(values), settings.batch_size, p=probabilities) for _ in count())
    feed = checkpointer.follow("feed", Feed(condition, order, device, vary))
    batches = ((batch, codes[positions]) for batch, positions in feed)
    mechanism = checkpointer.follow("mechanism", generator.mechanism)
    log_loss = loss_logger(settings.name, settings.steps, checkpointer)
    with computing_in(settings.precision, device):
        for loss in mechanism.fit(batches, settings.steps, settings.learning_rate, checkpointer):
            log_loss(loss)
    return generator


def fit_balanced_generator(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    name: str,
    settings: Learned,
    seed: int,
    device: torch.device,
) -> Generator:
    """Trains a generator of one attribute on levels of equal size and with the same class mix.

    Otherwise, the look of a site with many sick patients would include their disease.
    """
    trained = samples[samples["split"] == "train"]
    counts = pd.crosstab(trained[name], trained["label"])
    mix = counts.div(counts.sum(axis=1), axis=0).min()
    if not mix.any():
        raise AuditError(
            f"No class occurs at every level of {name}. Leave this attribute out of review.redraw."
        )
    sizes = trained.groupby([name, "label"])["sample_id"].transform("size")
    weights = (trained["label"].map(mix) / sizes).to_numpy(np.float64, na_value=0)
    return fit_generator(samples, images, {name: Node()}, settings, seed, device, weights=weights)


def _even_weights(levels: pd.DataFrame) -> NDArray[np.float64]:
    """Returns weights under which all combinations of levels are equally common, unless tiny."""
    strata = levels.assign(_all=0).groupby([*levels, "_all"], dropna=False)["_all"]
    return 1 / strata.transform("size").clip(lower=FEWEST_EVENED).to_numpy()


def posterior_of(checkpoint: Path, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Returns a map from images to the means and log sigmas of q(z | x) in a parentless VAE."""
    mechanism = Generator.load(checkpoint, InferenceSettings(), device).mechanism
    encoder = mechanism.get_submodule("encoder")
    return lambda images: encoder(images, images.new_zeros(len(images), 0))


def loss_logger(name: str, steps: int, checkpointer: Checkpointer) -> Callable[[Tensor], None]:
    """Returns a function that takes each step's loss, and logs their mean at intervals."""
    since: dict[str, Any] = checkpointer.notes("since", {"step": 0, "losses": []})

    def log_loss(loss: Tensor) -> None:
        since["step"] += 1
        since["losses"].append(loss.detach())
        if since["step"] % LOGGED_EVERY == 0 or since["step"] == steps:
            mean = torch.stack([recent.to(loss.device) for recent in since["losses"]]).mean()
            _require_finite(mean, name)
            checkpointer.log(since["step"], train_loss=mean.item())
            since["losses"].clear()

    return log_loss


def _require_finite(tensor: Tensor, name: str) -> None:
    if not tensor.isfinite().all():
        raise AuditError(f"The generator {name} diverged. Lower its learning_rate.")
