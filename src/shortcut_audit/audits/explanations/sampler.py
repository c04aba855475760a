"""Guided sampling from a partly noised image (Augustin et al., NeurIPS 2022).

The mask follows FastDiME (Weng et al., ECCV 2024). Pixels x are in [-1, 1], and the noisy image at
step k is x_k = sqrt(a_k) x + sqrt(1 - a_k) e.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import max_pool2d

from shortcut_audit.audits.explanations.config import Sampling
from shortcut_audit.core.errors import AuditError
from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.generators.learned import Generator
from shortcut_audit.models.attack import lengths, unit
from shortcut_audit.models.hub.loading import load_diffusion

# The noise schedule of Ho, Jain and Abbeel (NeurIPS 2020).
LINEAR_SCHEDULE = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
# A step's log variance is interpolated between its lower (-1) and upper (1) bound. Unless it is
# learned, we take the lower bound: over long steps, more variance would leave noise in the image.
LEAST_VARIANCE = -1.0
# Below this sine, the component orthogonal to the axis is rounding error.
PARALLEL = 1e-5
# Maps each clean image to a number, which guidance raises.
Objective = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Denoiser:
    # a_k for every step k.
    signal: NDArray[np.floating]
    # Maps x_k and k to the noise e and the variance's interpolation weight, from -1 to 1.
    estimate: Callable[[Tensor, int], tuple[Tensor, Tensor | float]]


def trained_denoiser(checkpoint: Path, device: torch.device) -> Denoiser:
    """Loads a flow without parents: a diffusion in other coordinates, on pixels in [-2, 2]."""
    mechanism = Generator.load(checkpoint, InferenceSettings(), device).mechanism
    network = mechanism.requires_grad_(False).get_submodule("network")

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
        if kind == "sample":
            output = (noisy - cos * output) / sin
        elif kind == "v_prediction":
            output = sin * noisy + cos * output
        return output, learned[0] if learned else LEAST_VARIANCE

    return Denoiser(signals, estimate)


@dataclass(frozen=True)
class Guidance:
    subject: Objective
    # The robust classifier's objective, which the cone needs.
    guide: Objective | None
    x0_prediction: bool

    def direction(self, clean: Tensor, noisy: Tensor, cone_angle: float) -> Tensor:
        subject_gradient = self._gradient(self.subject, clean, noisy)
        if self.guide is None:
            return unit(subject_gradient)
        return within_cone(self._gradient(self.guide, clean, noisy), subject_gradient, cone_angle)

    @torch.enable_grad()
    def _gradient(self, objective: Objective, clean: Tensor, noisy: Tensor) -> Tensor:
        inputs = clean.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(objective(inputs).sum(), inputs)
        if self.x0_prediction:
            (gradient,) = torch.autograd.grad(clean, noisy, unit(gradient), retain_graph=True)
        return gradient


def within_cone(robust: Tensor, subject: Tensor, degrees: float) -> Tensor:
    """Returns each row's unit direction nearest to `robust` within `degrees` of `subject`.

    A robust gradient that is zero or opposite favours no side, so the subject's direction is kept.
    Where the subject has no gradient, the result is zero: the guide alone explains nothing.
    """
    axis, preferred, angle = unit(subject), unit(robust), math.radians(degrees)
    cosine = (axis * preferred).sum(dim=list(range(1, axis.ndim)), keepdim=True)
    orthogonal = preferred - cosine * axis
    edge = math.cos(angle) * axis + math.sin(angle) * unit(orthogonal)
    outside = torch.where(lengths(orthogonal) > PARALLEL, edge, axis)
    return torch.where(cosine >= math.cos(angle), preferred, outside) * lengths(axis)


@torch.no_grad()
def sample(
    denoiser: Denoiser,
    originals: Tensor,
    noises: Iterator[Tensor],
    settings: Sampling,
    guidance: Guidance | None = None,
    masked: bool = False,
) -> Tensor:
    """Samples ancestrally on evenly spaced steps, and returns the last estimate, unclipped."""
    total = len(denoiser.signal)
    steps = np.linspace(0, total - 1, settings.steps).round().astype(int)[: settings.taken]
    steps, first_noise = np.unique(steps), next(noises)
    signals = denoiser.signal[steps].tolist()

    def noised(signal: float) -> Tensor:
        return math.sqrt(signal) * originals + math.sqrt(1 - signal) * first_noise

    noisy, mask = noised(signals[-1]), torch.ones_like(originals, dtype=torch.bool)
    for k in reversed(range(len(steps))):
        signal = signals[k]
        with torch.set_grad_enabled(bool(k and guidance and guidance.x0_prediction)):
            noise, variance_weight = denoiser.estimate(noisy.requires_grad_(), int(steps[k]))
            clean = (noisy - math.sqrt(1 - signal) * noise) / math.sqrt(signal)
        if not k:
            break
        mean, variance = _posterior(clean, noisy, signal, signals[k - 1], variance_weight)
        push = -settings.distance_weight * unit((clean - originals).sign())
        if guidance:
            push += settings.class_weight * guidance.direction(clean, noisy, settings.cone_angle)
        push *= lengths(noise if settings.push_by == "noise" else mean)
        noisy = mean + variance * push + variance**0.5 * next(noises)
        if masked and k <= len(steps) / 2:
            mask = _changed(clean, originals, settings)
            noisy = torch.where(mask, noisy, noised(signals[k - 1]))
    return torch.where(mask, clean, originals)


def _posterior(
    clean: Tensor, noisy: Tensor, signal: float, next_signal: float, variance_weight: Tensor | float
) -> tuple[Tensor, Tensor | float]:
    """Returns the mean and variance of the next, less noisy image."""
    beta = 1 - signal / next_signal
    mean = math.sqrt(next_signal) * beta * clean + math.sqrt(1 - beta) * (1 - next_signal) * noisy
    lower_bound = beta * (1 - next_signal) / (1 - signal)
    return mean / (1 - signal), lower_bound * (beta / lower_bound) ** ((variance_weight + 1) / 2)


def _changed(clean: Tensor, originals: Tensor, settings: Sampling) -> Tensor:
    change = (clean - originals).abs().mean(dim=1, keepdim=True)
    large = change > settings.mask_threshold * change.amax(dim=(2, 3), keepdim=True)
    reach = int(settings.mask_dilation * originals.shape[-1] / 2)
    return max_pool2d(large.float(), 2 * reach + 1, stride=1, padding=reach) > 0
