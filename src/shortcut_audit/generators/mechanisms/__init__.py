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

MECHANISMS: dict[str, Callable[[Shape, Any], Mechanism]] = {
    "vae": ConditionalVAE,
    "hvae": HierarchicalVAE,
    "gan": EncoderGAN,
    "flow": FlowMatching,
    "local": LocalEdit,
}


def new_mechanism(shape: Shape, settings: Learned) -> Mechanism:
    mechanism = MECHANISMS[settings.kind](shape, settings)
    mechanism.drawing = settings.drawing
    for layer in mechanism.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    return mechanism
