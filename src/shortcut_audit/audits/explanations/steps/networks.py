"""The steps that run a network: they generate explanations, and classify and embed them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.audits.explanations.audit import Plan, SamplerRun
from shortcut_audit.audits.explanations.cases import (
    ORIGINALS,
    REFERENCE,
    case_table,
    reference_rows,
)
from shortcut_audit.audits.explanations.config import CaseSelection, Sampling
from shortcut_audit.audits.explanations.explaining import GuidingClassifier, Originals, explanations
from shortcut_audit.audits.explanations.measures import draw_pairs, for_each_draw
from shortcut_audit.audits.explanations.sampler import pretrained_denoiser, trained_denoiser
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Arrays
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.data.images.array import write_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.generators.config import Flow
from shortcut_audit.generators.learned import fit_generator
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.perceptual import embedder, lpips
from shortcut_audit.models.perceptual_config import Features
from shortcut_audit.models.prediction import Inference, features_of, outputs_of, predict


@dataclass(frozen=True)
class ChosenCases:
    cases: pd.DataFrame
    originals: NDArray[np.uint8]
    marker_masks: NDArray[Any]


def train_diffusion(
    generator: Flow,
    marker: Marker | None,
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    checkpoint: Path,
) -> None:
    """Trains the unconditional diffusion model. It sees any marker on half of the images."""
    # Images are marked at random. Marking by class would teach the diffusion model that the
    # marker goes with the disease.
    marked = np.random.default_rng(seed).random(len(samples)) < 0.5
    stamp = Stamp(marker, samples, marked) if marker else None
    trained = fit_generator(samples, images, {}, generator, seed, resolve_device(device), stamp)
    trained.save(checkpoint)


def choose_cases(
    settings: CaseSelection,
    marker: Marker | None,
    marked_class: str | None,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
) -> ChosenCases:
    """Chooses the images to explain, and returns them with their markers' masks."""
    real = Originals(samples, case_table(samples, settings), images, marker, marked_class)
    shown, torch_device = real.distinct, resolve_device(device)
    return ChosenCases(
        real.cases.assign(nearest_real_l1=real.nearest_real(torch_device)),
        to_uint8(shown.batch(np.arange(len(shown)), torch_device)),
        real.stamp.masks(shown.rows, images.shape[-1]) if real.stamp else np.empty(0),
    )


def explain(
    run: SamplerRun,
    sampling: Sampling,
    seed: int,
    device: Device,
    real: Originals,
    diffusion: Path,
    generated: Path,
    checkpoints: Sequence[Path] = (),
    network_images: Sequence[NDArray[np.uint8]] = (),
) -> None:
    """Runs the sampler over all cases. `checkpoints` has the subject and, for a cone, the guide."""
    torch_device, classifiers = resolve_device(device), list(map(load_classifier, checkpoints))
    if run.method == "untrained":
        classifiers[0] = classifiers[0].untrained(seed)
    guiding = []
    for classifier, images in zip(classifiers, network_images, strict=True):
        classifier.requires_grad_(False).to(torch_device)
        guiding.append(GuidingClassifier(classifier, real.view(images, classifier.zooms)))
    if run.subject:
        guiding[0].require_gradient(run.subject.model)
    if diffusion.suffix == ".safetensors":
        denoiser = trained_denoiser(diffusion, torch_device)
    else:
        denoiser = pretrained_denoiser(diffusion, real.images.shape, torch_device)
    blocks = explanations(denoiser, real, guiding, run.switches, sampling, seed, torch_device)
    write_images(blocks, (len(real.cases), *real.images.shape[1:]), generated)


def read_explanations(
    plan: Plan,
    seed: int,
    device: Device,
    real: Originals,
    generated: Arrays,
    checkpoints: Sequence[Path],
    network_images: Sequence[NDArray[np.uint8]],
) -> Inference:
    """Has the subjects and the oracles classify the explanations, and the oracles embed them."""
    reference, predictions, features = reference_rows(real.samples, real.cases), {}, {}
    networks = zip(plan.runs_by_classifier.items(), checkpoints, network_images, strict=True)
    for (key, runs), checkpoint, images in networks:
        classifier = load_classifier(checkpoint)
        if getattr(classifier, "transform", None):  # Planning cannot see a hub model's processor.
            raise AuditError(f"{key.model} is behind a transform. Name another oracle.")
        view = real.view(images, classifier.zooms)
        classifier = classifier.untrained(seed) if key.untrained else classifier
        classifier.to(resolve_device(device))
        conditions = {ORIGINALS: view.resized} | {r.key: view.of(generated[r.key]) for r in runs}
        for name, condition in conditions.items():
            table = predictions_table(real.cases, predict(classifier, condition), extra=["case"])
            predictions[f"{key.key}/{name}"] = table
        if key in plan.oracles:
            conditions[REFERENCE] = real.condition(reference.index, images)
            table = predictions_table(reference, predict(classifier, conditions[REFERENCE]))
            predictions[f"{key.key}/{REFERENCE}"] = table
            for name, condition in conditions.items():
                features[f"{key.key}/{name}"] = features_of(classifier, condition).numpy()
    return Inference(predictions, features)


def perceive_explanations(
    network: Features | Literal["inception", "lpips"],
    device: Device,
    weights: Path,
    real: Originals,
    network_images: NDArray[np.uint8],
    generated: Arrays,
) -> Arrays:
    """Has a pretrained network embed each run's explanations, or LPIPS measure them."""
    torch_device, view = resolve_device(device), real.view(network_images)
    conditions = {name: view.of(images) for name, images in generated.items()}
    if network == "lpips":
        distance = partial(outputs_of, lpips(weights, torch_device), torch_device)
        return {
            name: _lpips(distance, real.cases, view.resized, c) for name, c in conditions.items()
        }
    embed = partial(outputs_of, embedder(network, weights, network_images.shape, torch_device))
    reference = real.condition(reference_rows(real.samples, real.cases).index, network_images)
    conditions |= {ORIGINALS: view.resized, REFERENCE: reference}
    return {name: embed(torch_device, condition).numpy() for name, condition in conditions.items()}


def _lpips(
    distance: Callable[..., Tensor], cases: pd.DataFrame, originals: Condition, explained: Condition
) -> Floats:
    """Returns two rows: each explanation's distance from its original, and that between draws."""
    pairs = ([replace(explained, rows=rows) for rows in pair] for pair in draw_pairs(cases))
    between_draws = for_each_draw(cases, [distance(*pair).numpy() for pair in pairs])
    return np.array([distance(explained, originals).numpy(), between_draws])
