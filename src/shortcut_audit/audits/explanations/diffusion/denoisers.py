"""Diffusion models as the sampler sees them: x_k = sqrt(a_k) x + sqrt(1 - a_k) e, x in [-1, 1]."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.generators.learned import Generator
from shortcut_audit.models.hub.loading import load_diffusion

# The noise schedule of Ho, Jain and Abbeel (NeurIPS 2020).
LINEAR_SCHEDULE = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
# A step's log variance is interpolated between its lower (-1) and upper (1) bound. Unless it is
# learned, we take the lower bound: over long steps, more variance would leave noise in the image.
LEAST_VARIANCE = -1.0


@dataclass(frozen=True)
class Denoiser:
    # a_k for every step k.
    signal: NDArray[np.floating]
    # Maps x_k and k to the noise e and the variance's interpolation weight, from -1 to 1.
    estimate: Callable[[Tensor, int], tuple[Tensor, Tensor | float]]


def trained_denoiser(checkpoint: Path, device: torch.device) -> Denoiser:
    """Loads a flow without parents: a diffusion in other coordinates, on pixels in [-2, 2]."""
    mechanism = Generator.load(checkpoint, InferenceSettings(), device).mechanism.requires_grad_(
        False
    )
    network = mechanism.get_submodule("network")

    def estimate(noisy: Tensor, step: int) -> tuple[Tensor, float]:
        signal = LINEAR_SCHEDULE[step]
        level = 2 * math.sqrt(1 / signal - 1)
        cos, sin = math.cos(time := math.atan(level)), math.sin(time)
        state, rows = 2 * cos / math.sqrt(signal) * noisy, len(noisy)
        velocity = network(state, state.new_full([rows], math.log(level)), state.new_zeros(rows, 0))
        return sin * state + cos * velocity, LEAST_VARIANCE

    return Denoiser(LINEAR_SCHEDULE, estimate)


def pretrained_denoiser(note: Path, shape: tuple[int, ...], device: torch.device) -> Denoiser:
    """Loads a diffusers pipeline for images of `shape` (... x C x H x W)."""
    network, scheduler = load_diffusion(note, device)
    channels, size = network.config.in_channels, network.config.sample_size
    if (channels, {*np.ravel(size or shape[-1]).tolist()}) != (shape[-3], {shape[-1]}):
        raise AuditError(
            f"{note.stem} generates images of {size} px with {channels} channel(s), and the "
            f"study's have {shape[-1]} px and {shape[-3]}. Set dataset.image_size and "
            "dataset.channels, or remove explanations.diffusion.pretrained to train a model."
        )
    kind, variance = scheduler.config.prediction_type, scheduler.config.variance_type
    if variance == "learned" or kind not in ("epsilon", "v_prediction", "sample"):
        raise AuditError(
            f"{note.stem} predicts {kind} with a {variance} variance, which the sampler does not "
            "support. Name another pipeline as explanations.diffusion.pretrained."
        )
    signals = scheduler.alphas_cumprod.double().numpy()

    def estimate(noisy: Tensor, step: int) -> tuple[Tensor, Tensor | float]:
        output, *learned = network(noisy, step).sample.split(channels, dim=1)
        cos, sin = math.sqrt(signals[step]), math.sqrt(1 - signals[step])
        if kind != "epsilon":
            output = (
                (noisy - cos * output) / sin if kind == "sample" else sin * noisy + cos * output
            )
        return output, learned[0] if learned else LEAST_VARIANCE

    return Denoiser(signals, estimate)
