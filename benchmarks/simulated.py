"""Three simulated scanners. Each takes a grey image in [0, 1]; lengths are shares of its side.

Their strengths move the six models' FPR by about 0.2 on validation patients. A scanner that lowers
an FPR of 0.1 cannot move it far, so these mostly raise it.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

TILES = 8  # On each side, as is usual for CLAHE.
LEVELS = 256
CLIP_LIMIT = 2.5  # In multiples of a flat histogram's height.


def tone_curve(pixels, random):
    """An S-shaped tone curve, with blur."""
    curve, black, white = (np.tanh(3.5 * (levels - 0.7)) for levels in (pixels, 0, 1))
    return gaussian_filter((curve - black) / (white - black), 0.012 * len(pixels))


def vignette(pixels, random):
    """Vignetting, with correlated noise."""
    across = np.linspace(-1, 1, len(pixels))
    noise = gaussian_filter(random.normal(size=pixels.shape), 0.01 * len(pixels))
    return pixels * (1 - 0.3 * (across**2 + across[:, None] ** 2)) + 0.03 * noise / noise.std()


def equalised(pixels, random):
    """Local contrast equalisation (CLAHE) up to 70% of white, with a dark border."""
    side, levels = len(pixels), np.round((LEVELS - 1) * pixels).astype(int)
    tiles = levels.reshape(TILES, side // TILES, TILES, -1).swapaxes(1, 2).reshape(TILES**2, -1)
    counts = np.array([np.bincount(tile, minlength=LEVELS) for tile in tiles]) / tiles.shape[1]
    clipped = np.minimum(counts, CLIP_LIMIT / LEVELS)
    curves = (clipped + (1 - clipped.sum(axis=1, keepdims=True)) / LEVELS).cumsum(axis=1)
    places = (np.indices(pixels.shape) + 0.5) * TILES / side - 0.5
    even = map_coordinates(
        curves.reshape(TILES, TILES, -1), [*places, levels], order=1, mode="nearest"
    )
    border = round(0.08 * side)
    return np.pad(0.7 * even[border:-border, border:-border], border, constant_values=0.03)


SCANNERS = {scanner.__name__: scanner for scanner in (tone_curve, vignette, equalised)}
