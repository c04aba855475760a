"""Reads a few of a network's layers while it scores a batch, whatever form the network has."""

import math
import re
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from shortcut_audit.models.features import Features
from shortcut_audit.models.torch_classifier import TorchClassifier

# The operators that layers are made of. Each number is the input's position among the arguments.
INPUT_POSITIONS = {"addmm": 1, "mm": 0, "convolution": 0, "_convolution": 0}
# torch splits these into the operators above before they are seen, except in inference mode and
# where a device has a kernel for the whole, as MPS has for `linear`.
COMPOSITES = re.compile(r"linear|matmul|tensordot|conv(_transpose)?\dd|_convolution_mode")
# More layers would add features that mostly repeat those of their neighbours.
SAMPLED_LAYERS = 6
# A wider layer is thinned out to this, since its features are kept for every image.
MOST_CHANNELS = 96
# Rolling this many images tells their order from its reverse.
SURVEYED_IMAGES = 3


class LayerInputs(TorchDispatchMode):
    """Watches operators, since a scripted or exported program has no modules to hook."""

    def __init__(self, listener: Callable[[Tensor], object]) -> None:
        super().__init__()
        self.listener = listener

    @staticmethod
    def active() -> "LayerInputs | None":
        """A network that runs outside torch has to tell the listener itself."""
        mode = _get_current_dispatch_mode()
        return mode if isinstance(mode, LayerInputs) else None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := func.overloadpacket.__name__) in INPUT_POSITIONS:
            self.listener(args[INPUT_POSITIONS[name]])
        elif COMPOSITES.fullmatch(name):
            with self:
                result = func.decompose(*args, **kwargs or {})
            if result is not NotImplemented:
                return result
        return func(*args, **kwargs or {})


def sampled_layers(count: int) -> list[int]:
    """Returns a few positions, from the first to the last.

    Early layers show texture and small objects, so they are sampled more densely.
    """
    positions = np.linspace(0, 1, SAMPLED_LAYERS) ** 1.5 * (count - 1)
    return sorted({round(position) for position in positions if count})


class Activations:
    """Maps a batch to the model's outputs, its last layer's input, and the layers' features.

    A black box has no layers, and so no features. Its outputs stand in for the last layer's input.
    """

    def __init__(self, classifier: TorchClassifier, batch: Tensor) -> None:
        """A layer is of use if its rows follow the images when their order changes."""
        self._classifier, few = classifier, batch[: classifier.batch or SURVEYED_IMAGES]
        # One image has no order, so it is compared with a displaced copy.
        longest = int(np.argmax(few.shape))
        others = few.roll(1, 0) if len(few) > 1 else few.roll(few.shape[longest] // 3, longest)
        (_, last, before), (_, other_last, after) = map(self._run, (few, others))
        self._has_embedding = _follows(last, other_last)
        # The first layer receives the image itself.
        usable = [
            number
            for number in before.keys() & after.keys()
            if (len(few) == 1 or _is_rolled(before[number].means, after[number].means))
            and (number or before[number].means.shape[1] > 3)
        ]
        chosen = (sorted(usable)[position] for position in sampled_layers(len(usable)))
        # Embeddings are searched as they are, so their head's layers add nothing.
        is_head = classifier.cases and not classifier.cases.views
        self._layers = {number: before[number] for number in chosen if not is_head}

    def __call__(self, batch: Tensor) -> tuple[Tensor, Tensor, Features]:
        outputs, embeddings, features = [], [], []
        waiting = deque(batch.split(self._classifier.batch or len(batch)))
        while waiting:
            images = waiting.popleft()
            scores, embedding, layers = self._run(images, self._layers)
            if self._has_embedding and embedding is None and len(images) > SURVEYED_IMAGES:
                # The model has split the batch itself, so its layers have seen only parts of it.
                waiting.extendleft(reversed(images.chunk(2)))
                continue
            outputs.append(scores)
            embeddings.append(
                embedding if self._has_embedding and embedding is not None else scores
            )
            # A network with branches may skip a layer for some batches.
            found = (
                layers[number]
                if number in layers and layers[number].width == known.width
                else known.rows(np.zeros(len(images), np.intp))
                for number, known in self._layers.items()
            )
            features.append(Features.joined([Features.empty(len(images)), *found]))
        return torch.cat(outputs).cpu(), torch.cat(embeddings).cpu(), Features.stacked(features)

    def _run(
        self, images: Tensor, wanted: Collection[int] | None = None
    ) -> tuple[Tensor, Tensor | None, dict[int, Features]]:
        layers, numbers, size = {}, count(), self._classifier.batch or len(images)
        last = deque[Tensor](maxlen=1)

        def note(values: Tensor) -> None:
            number = next(numbers)
            last.append(values)
            if wanted is None or number in wanted:
                maps = _as_maps(values, size)
                if maps is not None:
                    layers[number] = _summed_up(maps[: len(images)], not self._classifier.cases)

        with LayerInputs(note):
            outputs = self._classifier.outputs(images)
        maps = _as_maps(last[0], size) if last else None
        embedding = None if maps is None else _means(maps[: len(images)].float())
        return outputs, embedding, layers


def peaks_of(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the peak of each map in N x C x H x W, and its place in 256ths of the side."""
    height, width = maps.shape[2:]
    peaks, indices = (part.flatten(1) for part in adaptive_max_pool2d(maps, 1, True))
    places = (indices // width + 0.5) / height, (indices % width + 0.5) / width
    return peaks, (256 * torch.stack(places, dim=2)).to(torch.uint8)


def _as_maps(values: Tensor, images: int) -> Tensor | None:
    """Arranges a convolution's input, a transformer's tokens or a vector as N x C x H x W."""
    if values.ndim >= 4:
        return values if len(values) == images else None
    if values.ndim not in (2, 3) or len(values) % images:
        return None
    return token_grid(values.reshape(images, -1, values.shape[-1]))


def token_grid(tokens: Tensor) -> Tensor:
    """Arranges the last of N x T x C tokens as N x C x H x W, in the largest square they fill."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -(side**2) :].unflatten(1, (side, side)).movedim(-1, 1)


def _means(maps: Tensor) -> Tensor:
    return maps.mean(dim=tuple(range(2, maps.ndim)))


def _summed_up(maps: Tensor, has_places: bool) -> Features:
    """A place in a view or a volume is none in the case's picture, so its peak counts as a mean."""
    maps = maps[:, :: math.ceil(maps.shape[1] / MOST_CHANNELS)].float()
    means = _means(maps).cpu().numpy()
    if maps.shape[-1] == 1:
        return replace(Features.empty(len(maps)), means=means)
    if not has_places or maps.ndim > 4:
        peaks = maps.amax(dim=tuple(range(2, maps.ndim))).cpu().numpy()
        return replace(Features.empty(len(maps)), means=np.hstack([means, peaks]))
    return Features(means, *(values.cpu().numpy() for values in peaks_of(maps)))


def _follows(before: Tensor | None, after: Tensor | None) -> bool:
    """A model like CLIP multiplies the other way round, and its last input is that of the texts."""
    if before is None or after is None or torch.equal(before, after):
        return False
    return len(before) == 1 or _is_rolled(before.cpu().numpy(), after.cpu().numpy())


def _is_rolled(before: np.ndarray, after: np.ndarray) -> bool:
    rolled, tolerance = np.roll(before, 1, axis=0), 0.01 * np.abs(before).max()
    return before.shape == after.shape and bool(np.abs(rolled - after).max() <= tolerance)
