"""Plots and images as data URIs, which keep the page self-contained."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from shortcut_audit.core.blocks import Gallery, Plot

if TYPE_CHECKING:  # A verdict, and a page that draws nothing, do not wait for Matplotlib.
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The palette of Okabe and Ito, which survives colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
# Each colour goes with a marker and a dash of its own, for a page that is printed in grey.
MARKERS = "os^DvPX"
DASHES: list[Any] = ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3))]
# These bound the page's size. Small pictures stay exact.
LONGEST_SIDE = 192
MOST_EXACT_BYTES = 5000
# In inches.
WIDTH = 8.6
# Left, bottom, width and height. Fitting them would draw each of a task's plots twice.
PANEL_AXES = 0.21, 0.12, 0.74, 0.81
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "text.parse_math": False,  # A label with dollar signs is still a label.
}


def panels(
    count: int, height: float = 3.0, widths: Sequence[float] | None = None
) -> "tuple[Figure, list[Axes]]":
    figure = _figure(height)
    return figure, list(figure.subplots(1, count, squeeze=False, width_ratios=widths)[0])


def panel() -> "tuple[Figure, Axes]":
    """Half the page's width, which also fits a phone."""
    figure = _figure(3.7, WIDTH / 2)
    figure.set_layout_engine("none")
    return figure, figure.add_axes(PANEL_AXES)


def grid(rows: int, columns: int, height: float) -> "tuple[Figure, list[list[Axes]]]":
    """Panels that share a scale along each row."""
    figure = _figure(height)
    return figure, figure.subplots(
        rows, columns, squeeze=False, sharex="col", sharey="row"
    ).tolist()


def curve(axes: "Axes", rows: pd.DataFrame, x: str, label: str) -> None:
    """Plots estimates against the column `x`, in a band of their intervals."""
    rows = rows.sort_values(x)
    along = rows[x].astype(float)
    marker = MARKERS[len(axes.collections) % len(MARKERS)]
    (line,) = axes.plot(along, rows["value"], marker=marker, markersize=4, label=label)
    axes.fill_between(along, rows["low"], rows["high"], color=line.get_color(), alpha=0.15, lw=0)


def forest(axes: "Axes", rows: pd.DataFrame, labels: Sequence[str]) -> None:
    """Plots one estimate per line, from top to bottom, with its interval."""
    lines = range(len(rows))
    axes.hlines(lines, rows["low"], rows["high"])
    axes.plot(rows["value"], lines, "o")
    axes.locator_params(axis="x", nbins=5)
    axes.set_yticks(lines, labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)


def plot(figure: "Figure", caption: str) -> Plot:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    figure.set_layout_engine("none")  # The vector file need not be laid out again.
    return Plot(caption, _uri(buffer, "png"), figure)


def gallery(
    rows: Iterable[tuple[str, Iterable[NDArray[np.uint8]]]], caption: str, is_screened: bool = False
) -> Gallery:
    """Each row is a label with its images, N x C x H x W."""
    strips = [(label, list(map(image_uri, images))) for label, images in rows]
    return Gallery(caption, strips, None, is_screened)


def difference(
    after: NDArray[np.uint8], before: NDArray[np.uint8], gain: float
) -> NDArray[np.uint8]:
    """The difference image, which is mid-grey where nothing changed."""
    return np.clip(128 + gain * (after.astype(int) - before), 0, 255).astype(np.uint8)


def framed(image: NDArray[np.uint8], x: int, y: int, reach: int) -> NDArray[np.uint8]:
    """The image in colour, with a square around the point (x, y)."""
    picture = Image.fromarray(np.squeeze(np.moveaxis(np.array(image), 0, -1))).convert("RGB")
    ImageDraw.Draw(picture).rectangle(
        (x - reach - 1, y - reach - 1, x + reach, y + reach), outline=COLOURS[1]
    )
    return np.moveaxis(np.asarray(picture), -1, 0)


def under_heat(images: NDArray[np.uint8], heat: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Lays a heat map over grey images, because a colour image's own hues would read as heat."""
    from matplotlib import colormaps

    colours = np.moveaxis(colormaps["plasma"](heat, bytes=True)[..., :3], -1, 1)
    cover = 0.65 * np.sqrt(heat[:, None] / 255)
    return ((1 - cover) * images.mean(axis=1, keepdims=True) + cover * colours).astype(np.uint8)


def image_uri(pixels: NDArray[np.uint8], is_one_of_many: bool = False) -> str:
    """The image is C x H x W."""
    picture = Image.fromarray(np.squeeze(np.moveaxis(np.array(pixels), 0, -1)))
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if not is_one_of_many:
        picture.save(buffer := io.BytesIO(), format="png")
        if buffer.tell() <= MOST_EXACT_BYTES:
            return _uri(buffer, "png")
    picture.save(buffer := io.BytesIO(), format="jpeg", quality=90, subsampling=0)
    return _uri(buffer, "jpeg")


def _figure(height: float, width: float = WIDTH) -> "Figure":
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update(STYLE)
    return Figure(figsize=(width, height), layout="constrained")


def _uri(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
