"""The image mechanisms, by the kind that a study names."""

from collections.abc import Callable
from typing import Any

import torch

from shortcut_audit.generators.config import Learned
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.flow import FlowMatching
from shortcut_audit.generators.mechanisms.gan import EncoderGAN
from shortcut_audit.generators.mechanisms.hvae import HierarchicalVAE
from shortcut_audit.generators.mechanisms.local import LocalEdit
from shortcut_audit.generators.mechanisms.vae import ConditionalVAE
from shortcut_audit.models.devices import CPU, laid_out

MECHANISMS: dict[str, Callable[[Shape, Any], Mechanism]] = {
    "vae": ConditionalVAE,
    "hvae": HierarchicalVAE,
    "gan": EncoderGAN,
    "flow": FlowMatching,
    "local": LocalEdit,
}


def new_mechanism(shape: Shape, settings: Learned, device: torch.device = CPU) -> Mechanism:
    mechanism = MECHANISMS[settings.kind](shape, settings)
    mechanism.drawing = settings.drawing
    return laid_out(mechanism.to(device))
