"""Cues to plant in real images. Each takes C x H x W in [0, 1], and the image's own generator."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

OVERSAMPLING = 4


def drawn(image, paint, colour, opacity):
    """`paint` draws a mask, on a canvas whose side it is given."""
    side = image.shape[-1]
    canvas = Image.new("L", (OVERSAMPLING * side,) * 2)
    paint(ImageDraw.Draw(canvas), OVERSAMPLING * side)
    alpha = opacity * np.asarray(canvas.resize((side, side), Image.Resampling.BOX)) / 255
    ink = np.reshape(colour if len(image) == 3 else np.mean(colour), (-1, 1, 1))
    return image * (1 - alpha) + ink * alpha


def ink_dot(image, random):
    x, y = random.uniform(0.12, 0.88, 2)
    return drawn(
        image, lambda d, s: d.circle((x * s, y * s), 0.04 * s, 255), (0.2, 0.05, 0.35), 0.9
    )


def tube(image, random):
    start, bend, along = (
        random.uniform(0.3, 0.7),
        random.uniform(-0.3, 0.3),
        np.linspace(0, 0.7, 20),
    )
    points = np.c_[start + bend * along**2 / 0.5, along]
    return drawn(image, lambda d, s: d.line([*(s * points).flat], 255, s // 64), (1, 1, 1), 0.35)


def colour_cast(image, random):
    """In grey images, another tone curve."""
    return image * np.reshape([0.94, 1, 1.08], (3, 1, 1)) if len(image) == 3 else image**0.7


def sharpening(image, random):
    return image + 1.2 * (image - gaussian_filter(image, (0, 1, 1)))


def vignette(image, random):
    across = np.linspace(-1, 1, image.shape[-1]) ** 2
    return image * (1 - 0.22 * (across + across[:, None]))


def ruler(image, random):
    left, top = random.uniform(0.05, 0.45), random.choice([0.06, 0.86])

    def paint(draw, side):
        for x in left + np.arange(9) / 16:
            draw.line([x * side, top * side, x * side, (top + 0.07) * side], 255, side // 64)

    return drawn(image, paint, (0, 0, 0), 0.6)


def electrode(image, random):
    x, y = random.uniform(0.2, 0.8, 2)
    return drawn(
        image, lambda d, s: d.circle((x * s, y * s), 0.06 * s, None, 255, s // 50), (1, 1, 1), 0.6
    )


def grain(image, random):
    return image + random.normal(0, 0.025, image.shape[1:])


def compression(image, random):
    buffer, levels = io.BytesIO(), np.uint8(np.moveaxis(image, 0, -1).squeeze() * 255 + 0.5)
    Image.fromarray(levels).save(buffer, "jpeg", quality=25)
    return np.moveaxis(np.atleast_3d(Image.open(buffer)), -1, 0) / 255


def uneven_light(image, random):
    return image * np.linspace(0.85, 1.15, image.shape[-1])


# The method was developed on the first five. The others were first run when it was finished.
DEVELOPMENT = [ink_dot, tube, colour_cast, sharpening, vignette]
HELD_OUT = [ruler, electrode, grain, compression, uneven_light]


def with_cue(images, cue):
    """Every image of a uint8 array, each with a draw of its own."""
    planted = (cue(image / 255, np.random.default_rng(row)) for row, image in enumerate(images))
    return np.array([np.uint8(255 * image.clip(0, 1) + 0.5) for image in planted])
