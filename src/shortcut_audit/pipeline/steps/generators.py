"""Steps that train generators, and generate counterfactuals of held-out images with them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.settings import Device
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.config.dataset import Phantom, Pixels
from shortcut_audit.data.config.graph import Graph, Intervention, Node
from shortcut_audit.data.images.fitting import fit
from shortcut_audit.data.phantom.cases import case_at
from shortcut_audit.data.phantom.render import render
from shortcut_audit.data.samples import examples_of
from shortcut_audit.data.variables import values_of, variables_of
from shortcut_audit.generators.causal import CausalModel
from shortcut_audit.generators.config import FineTuning, Learned
from shortcut_audit.generators.fine_tuning import fine_tune_generator
from shortcut_audit.generators.learned import Generator, fit_generator
from shortcut_audit.generators.store import NULL_EDIT, StoreWriter
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.torch_classifier import new_classifier, save_classifier
from shortcut_audit.models.training import Examples, train


def fit_graph(graph: Graph, seed: int, samples: pd.DataFrame, causal_model: Path) -> None:
    """Fits the causal model over the attributes."""
    CausalModel.fitted(samples, graph, seed).save(causal_model)


def train_generator(
    generator: Learned,
    graph: Graph,
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    checkpoint: Path,
) -> None:
    """Trains an image generator on all domains."""
    fit_generator(samples, images, graph, generator, seed, resolve_device(device)).save(checkpoint)


def train_node_classifier(
    name: str,
    node: Node,
    config: ModelConfig,
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    checkpoint: Path,
    weights: Path | None = None,
) -> pd.DataFrame:
    """Trains a node's attribute classifier or predictor on real images. Returns its history."""
    graph = {name: node}
    variable, values = variables_of(samples, graph)[name], values_of(samples, graph)[name]
    rows, settings = samples.assign(label=variable.labels(values)), config.training
    examples, validation = (Examples.of(rows, split, images) for split in ("train", "val"))
    if not variable.levels:
        examples = replace(examples, targets=variable.targets(values.loc[examples.condition.rows]))
        # Counting all points of the grid alike would hand training over to a few outliers.
        settings = settings.model_copy(update={"balanced": False, "keep": "last"})
    classifier = new_classifier(config, variable.classes, images.shape, seed, weights)
    history = train(classifier.to(resolve_device(device)), examples, validation, settings, seed)
    save_classifier(classifier, checkpoint)
    return history


def fine_tune(
    generator: Generator,
    settings: FineTuning,
    seed: int,
    causal_model: CausalModel,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    tuned: Path,
    predictors: Sequence[Path] = (),
) -> None:
    """Fine-tunes a generator on its own counterfactuals."""
    classifiers = {path.stem: load_classifier(path) for path in predictors}
    fine_tune_generator(generator, causal_model, classifiers, samples, images, settings, seed)
    generator.save(tuned)


def generate(
    generator: Generator,
    intervention: Intervention,
    split: str,
    cycled: int,
    seed: int,
    causal_model: CausalModel,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    store: Path,
) -> None:
    """Generates counterfactuals of held-out images, and cycles some of them there and back."""
    factual, changed = causal_model.intervene(samples, intervention, split, seed)
    writer = StoreWriter(store, samples, images)
    generated = partial(generator.counterfactuals, images, factual)
    writer.write_counterfactuals(generated(changed), intervention.node, factual, changed)
    if intervention.shift:  # Only a stress test needs null edits of these very images.
        writer.write_images(NULL_EDIT, generated(factual), len(factual))
    rows = examples_of(samples.loc[factual.index], cycled).index.sort_values()
    writer.write_cycles(rows, *generator.cycles(images, factual.loc[rows], changed.loc[rows]))


def compose(
    generator: Generator,
    graph: Graph,
    split: str,
    cycled: int,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    store: Path,
) -> None:
    """Passes held-out images through a generator again and again, with no intervention."""
    rows = examples_of(samples[samples["split"] == split], cycled).sort_index()
    cycles = generator.cycles(images, values_of(rows, graph))
    StoreWriter(store, samples, images).write_cycles(rows.index, *cycles)


def render_truth(
    intervention: Intervention,
    split: str,
    phantom: Phantom,
    pixels: Pixels,
    seed: int,
    causal_model: CausalModel,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    store: Path,
) -> None:
    """Renders the phantom's true counterfactuals, with which learned ones can be compared."""

    def rendered(attributes: pd.DataFrame) -> Iterator[NDArray[np.uint8]]:
        for row, values in progress(attributes.iterrows(), len(attributes), "rendering images"):
            case = replace(case_at(samples["path"][row], phantom.seed), **values)
            yield fit(render(case), pixels)[np.newaxis]

    factual, changed = causal_model.intervene(samples, intervention, split, seed)
    writer = StoreWriter(store, samples, images)
    writer.write_counterfactuals(rendered(changed), intervention.node, factual, changed)
    writer.write_images(NULL_EDIT, rendered(factual), len(factual))
