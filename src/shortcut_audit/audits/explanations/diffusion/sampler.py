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

# From clean images to a number for each, which guidance raises.
Aim = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Guidance:
    subject: Aim
    # The robust classifier's, for the cone.
    guide: Aim | None
    x0_prediction: bool

    def direction(self, clean: Tensor, noisy: Tensor, cone_angle: float) -> Tensor:
        own = self._gradient(self.subject, clean, noisy)
        if self.guide is None:
            return unit(own)
        return within_cone(self._gradient(self.guide, clean, noisy), own, cone_angle)

    @torch.enable_grad()
    def _gradient(self, aim: Aim, clean: Tensor, noisy: Tensor) -> Tensor:
        seen = clean.detach().requires_grad_()
        (slope,) = torch.autograd.grad(aim(seen).sum(), seen)
        if self.x0_prediction:
            (slope,) = torch.autograd.grad(clean, noisy, unit(slope), retain_graph=True)
        return slope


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
            noise, place = denoiser.estimate(noisy.requires_grad_(), int(steps[k]))
            clean = (noisy - math.sqrt(1 - signal) * noise) / math.sqrt(signal)
        if not k:
            break
        mean, variance = _posterior(clean, noisy, signal, signals[k - 1], place)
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
    clean: Tensor, noisy: Tensor, signal: float, next_signal: float, place: Tensor | float
) -> tuple[Tensor, Tensor | float]:
    """The mean and variance of the next, less noisy image."""
    beta = 1 - signal / next_signal
    mean = math.sqrt(next_signal) * beta * clean + math.sqrt(1 - beta) * (1 - next_signal) * noisy
    least = beta * (1 - next_signal) / (1 - signal)
    return mean / (1 - signal), least * (beta / least) ** ((place + 1) / 2)


def _changed(clean: Tensor, originals: Tensor, settings: Sampling) -> Tensor:
    change = (clean - originals).abs().mean(dim=1, keepdim=True)
    large = change > settings.mask_threshold * change.amax(dim=(2, 3), keepdim=True)
    reach = int(settings.mask_dilation * originals.shape[-1] / 2)
    return max_pool2d(large.float(), 2 * reach + 1, stride=1, padding=reach) > 0
