"""Guided sampling from a partly noised image (Augustin et al., NeurIPS 2022).

The mask follows FastDiME (Weng et al., ECCV 2024). Pixels are in [-1, 1].
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from shortcut_audit.audits.explanations.config import Sampling
from shortcut_audit.audits.explanations.diffusion.cone import within_cone
from shortcut_audit.audits.explanations.diffusion.denoisers import Denoiser
from shortcut_audit.models.attack import lengths, unit

# Maps each clean image to a number, which guidance raises.
Objective = Callable[[Tensor], Tensor]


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


@torch.no_grad()
def sample(
    denoiser: Denoiser,
    originals: Tensor,
    noises: Iterator[Tensor],
    settings: Sampling,
    guidance: Guidance | None = None,
    masked: bool = False,
) -> Tensor:
    """Ancestral sampling on evenly spaced steps. The result is the last estimate, unclipped."""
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
