"""Plain statistics of an image, with the words that describe them. They need no model."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, pad

from shortcut_audit.audits.discovery.measurements import Words
from shortcut_audit.data.conditions import to_grey
from shortcut_audit.data.filters import pooled
from shortcut_audit.models.activations import peaks_of
from shortcut_audit.models.features import Features

Statistic = tuple[Words, Tensor]
UNNAMED = ("", "")
# This share of white is added before the logarithm of a brightness, so black does not dominate.
DARKEST = 0.05
# This one is added before that of a filter's response. It is a quarter of a grey level.
FAINTEST = 1e-3
# The pyramid ends at this side, where a spot has become a large patch.
COARSEST_SIDE = 16
# Lines are searched at no more than this side, since the filters have a fixed width.
LINE_SIDE = 128
# With this many directions, every line lies near enough to one of the filters.
LINE_DIRECTIONS = 8
# With this divisor, a line answers its filter most, and a spot or a patch its own band.
RIDGE_SCALE = 15
# The squared radii between which brightness is averaged. The corners lie beyond 1.
RINGS = (0, 0.15, 0.5, 1, 1.5, 2.1)


def image_statistics(batch: Tensor) -> tuple[Features, list[Words]]:
    planes = {"": to_grey(batch)}
    if batch.shape[1] == 3:
        # Cameras and JPEG keep colour at half the resolution, so little is lost.
        colours = avg_pool2d(batch, 2) if batch.shape[-1] > LINE_SIDE else batch
        red, green, blue = (colours + DARKEST).log().split(1, dim=1)
        planes |= {"red": red - green, "blue": blue - (red + green) / 2}
    bands = {name: list(frequency_bands(plane)) for name, plane in planes.items()}
    means = [*_tone(planes), *_layout(planes[""]), *_texture(bands)]
    # Each map is dropped before the next is made, since fresh memory costs more than filling it.
    maps = chain(_spots(bands), _lines(planes[""]))
    objects, peaks, places = zip(*((words, *peaks_of(own)) for words, own in maps), strict=True)
    features = Features(
        torch.stack([values for _, values in means], dim=1).cpu().numpy(),
        (torch.cat(peaks, dim=1).clamp(min=0) + FAINTEST).log().cpu().numpy(),
        torch.cat(places, dim=1).cpu().numpy(),
    )
    return features, [*(words for words, _ in means), *objects]


def smoothed(images: Tensor) -> Tensor:
    """Applies the binomial filter 1 2 1 along both axes."""
    padded = pad(images, [1] * 4, mode="replicate")
    rows = (padded[..., :-2, :] + padded[..., 2:, :]).add_(padded[..., 1:-1, :], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(16)


def frequency_bands(plane: Tensor) -> Iterator[Tensor]:
    """Yields a Laplacian pyramid, finest first. Its two finest bands keep the full size."""
    soft = smoothed(plane)
    yield plane - soft
    while True:
        softer = smoothed(smoothed(soft))
        yield soft - softer
        if soft.shape[-1] <= COARSEST_SIDE:
            return
        soft = avg_pool2d(softer, 2)


def _tone(planes: dict[str, Tensor]) -> Iterator[Statistic]:
    words = {
        "": ("brighter", "darker"),
        "red": ("redder", "less red"),
        "blue": ("bluer", "yellower"),
    }
    for name, plane in planes.items():
        levels = pooled(plane, 16).flatten(1).sort(dim=1).values
        yield from ((UNNAMED, levels[:, rank]) for rank in (12, 64, 192, 243))
        yield words[name], levels[:, 128]
    yield ("more contrast", "less contrast"), (planes[""].std(dim=(1, 2, 3)) + FAINTEST).log()


def _layout(grey: Tensor) -> Iterator[Statistic]:
    logs = (pooled(grey, 32)[:, 0] + DARKEST).log()
    logs = logs - logs.mean(dim=(1, 2), keepdim=True)
    across = torch.linspace(-1, 1, 32, device=grey.device)
    radii = across**2 + across[:, None] ** 2
    rings = [logs[:, (radii >= low) & (radii < high)].mean(dim=1) for low, high in pairwise(RINGS)]
    yield ("a brighter centre", "a darker centre"), rings[0]
    yield from ((UNNAMED, ring) for ring in rings[1:-1])
    yield ("bright corners", "dark corners"), rings[-1]
    yield ("brighter on the right", "brighter on the left"), (logs * across).mean(dim=(1, 2))
    yield ("brighter at the bottom", "brighter at the top"), (logs.mT * across).mean(dim=(1, 2))
    yield from ((UNNAMED, cell) for cell in pooled(logs, 4).flatten(1).T)


def _texture(bands: dict[str, list[Tensor]]) -> Iterator[Statistic]:
    for name, pyramid in bands.items():
        # The mean weighs the edges most, and the mean logarithm the flat parts.
        sizes = [band.abs().add_(FAINTEST / 4).flatten(1) for band in pyramid]
        edges = [size.mean(dim=1).log() for size in sizes]
        flats = [size.log().mean(dim=1) for size in sizes]
        yield UNNAMED if name else ("grainier", "smoother"), flats[0]
        yield UNNAMED if name else ("sharper", "softer"), edges[0] - edges[2 if edges[2:] else 1]
        yield from ((UNNAMED, energy) for energy in [*edges, *flats[1:]])
        yield from ((UNNAMED, a - b) for energies in (edges, flats) for a, b in pairwise(energies))
    for steps in (bands[""][0].diff(dim=axis).abs() for axis in (2, 3)):
        yield UNNAMED, (steps.mean(dim=(1, 2, 3)) + FAINTEST / 4).log()


def _spots(bands: dict[str, list[Tensor]]) -> Iterator[Statistic]:
    words = {"": ("bright", "dark"), "red": ("red", "greenish"), "blue": ("blue", "yellow")}
    for name, pyramid in bands.items():
        for number, band in enumerate(pyramid):
            shape = "a large {} patch" if band.shape[-1] <= COARSEST_SIDE else "a small {} spot"
            for sign, colour in zip((1, -1), words[name], strict=True):
                yield _object(shape.format(colour)) if number else UNNAMED, sign * band


def _lines(grey: Tensor) -> Iterator[Statistic]:
    grey = avg_pool2d(grey, math.ceil(grey.shape[-1] / LINE_SIDE))
    ridges = conv2d(pad(grey, [5] * 4, mode="replicate"), _ridge_filters().to(grey))
    # A spot excites all directions, and a line only its own.
    for number in range(LINE_DIRECTIONS):
        ridge, other = ridges[:, number, None], ridges[:, number - LINE_DIRECTIONS // 2, None].abs()
        yield _object("a thin bright line"), ridge - other
        yield _object("a thin dark line"), -ridge - other


def _object(name: str) -> Words:
    return name, f"without {name}"


@cache
def _ridge_filters() -> Tensor:
    down, right = np.mgrid[-5:6, -5:6]
    filters = []
    for angle in np.arange(LINE_DIRECTIONS) * np.pi / LINE_DIRECTIONS:
        along = right * np.cos(angle) + down * np.sin(angle)
        across = down * np.cos(angle) - right * np.sin(angle)
        window = np.exp(-(across**2) / 1.6 - along**2 / 24)
        filters.append(
            window * ((window * across**2).sum() / window.sum() - across**2) / RIDGE_SCALE
        )
    return torch.tensor(np.array(filters))[:, None].float()
