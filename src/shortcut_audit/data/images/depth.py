"""Chooses the black and white levels of images whose files do not state them.

The levels are chosen for all images together. If each image were scaled on its own, equal tissue
would get unequal grey, and we would create a scanner signal ourselves.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.data.images.picture import UnreadableError

DEPTHS = (8, 10, 12, 14, 16)
# Images are outliers if they number less than this share of the images with another scale. A hot
# pixel makes an outlier.
OUTLIERS = 0.1
# This many images are a source with its own bit depth, if most reach this share of white.
MIN_SOURCE_IMAGES, MIN_SOURCE_FILL = 5, 0.8
# A bicubic resize takes values from 0 to 1 a little beyond both.
OVERSHOOT = 0.2
# Floats whose ranges differ by this factor, with none between, are in other units.
UNIT_RATIO = 2
# Values below this are Hounsfield units, which mean the same in every image.
AIR_LEVEL = -100
# A lowest value that lies this share of the range below all others pads the field of view.
PADDING_GAP = 0.02


class Span(NamedTuple):
    """The type and range of an image's values."""

    kind: Literal["unsigned", "signed", "float", "physical"]
    low: float
    high: float
    # The bits that the image's header declares, or 0.
    bits: int = 0


class Scale(NamedTuple):
    black: float
    white: float


def span_of(values: NDArray[np.number], bit_depth: int | None) -> Span:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise UnreadableError("pixel values are not finite")
    if low < 0 and (above := float(values.min(where=values > low, initial=high))) < high:
        low = above if above - low > PADDING_GAP * (high - above) else low
    if bit_depth and low >= 0 and high >= 2**bit_depth:
        raise UnreadableError(f"pixel values exceed dataset.bit_depth ({bit_depth} bits)")
    if values.dtype.kind == "i" or (values.dtype.kind == "u" and high >= 2**16):
        return Span("signed", low, high)
    return Span("float" if values.dtype.kind == "f" else "unsigned", low, high)


def stretched(values: NDArray[np.number], black: float, white: float) -> NDArray[np.uint8]:
    scaled = values.astype(np.float32)
    scaled -= black
    scaled *= 255 / ((white - black) or 1)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def settled(spans: Sequence[Span], bit_depth: int | None) -> list[Scale]:
    """Returns a scale for each of a dataset's deep images."""
    is_signed = any(s.kind == "signed" and (s.low < 0 or s.high >= 2**16) for s in spans)
    has_air = any(span.low < AIR_LEVEL for span in spans)

    def family(span: Span) -> str | int:
        is_negative = span.low < -1 - OVERSHOOT and has_air
        if span.kind == "physical" or (span.kind == "signed" and is_signed) or is_negative:
            return "physical"
        if span.kind == "float" and not (bit_depth and span.low >= 0 and span.high > 1 + OVERSHOOT):
            return "float"
        return span.bits or "counts"

    families: dict[str | int, list[Span]] = defaultdict(list)
    for span in spans:
        families[family(span)].append(span)
    scales = _by_depth(families.pop("counts", []), bit_depth) | _by_units(families.pop("float", []))
    for bits, members in families.items():
        scale = _range_of(members)
        if isinstance(bits, int):  # Scanners often fill a small part of what they declare.
            scale = Scale(0, 2 ** min(bits, _depth_of(scale.white)) - 1)
        scales |= dict.fromkeys(members, scale)
    return [scales[span] for span in spans]


def scale_warning(files: pd.DataFrame) -> str | None:
    """Warns if one dataset's images were given several scales, or if many were taken for dark."""
    inferred = files[files["kind"].notna() & (files["white"] != 2 ** files["bits"] - 1)]
    counts = Counter(inferred[["black", "white"]].itertuples(index=False))
    scale_counts = ", ".join(
        f"{n:,} {_name(Scale(*scale))}" for scale, n in sorted(counts.items())[:8]
    )
    dark = (inferred["high"] < inferred["white"] / 4) & (inferred["black"] == 0)
    if len(counts) > 1:
        return (
            f"Images were scaled by their values: {scale_counts}. If all are alike, set "
            "dataset.bit_depth."
        )
    if dark.sum() >= max(MIN_SOURCE_IMAGES, OUTLIERS * len(dark)):
        return (
            f"Images were scaled by their values: {scale_counts}. Of these, {dark.sum():,} stay "
            "in the darkest quarter. If they are from a source with another range, convert them "
            "first."
        )
    return None


def _name(scale: Scale) -> str:
    bits = [depth for depth in DEPTHS if scale == (0, 2**depth - 1)]
    return f"as {bits[0]}-bit" if bits else f"from {scale.black:.4g} to {scale.white:.4g}"


def _depth_of(high: float) -> int:
    return next(bits for bits in DEPTHS if high < 2**bits)


def _by_depth(spans: list[Span], bit_depth: int | None) -> dict[Span, Scale]:
    """Images that fall one step short of a depth that others use are dark images of that depth.

    On their own they would come out four times as bright, and brightness may be tied to the label.
    """
    groups, used, scales = defaultdict(list), dict[int, int](), dict[Span, Scale]()
    for span in spans:
        groups[bit_depth or _depth_of(span.high)].append(span)
    for depth, members in sorted(groups.items(), reverse=True):
        fill = np.median([span.high for span in members]) / 2**depth
        is_source = len(members) >= MIN_SOURCE_IMAGES and fill >= MIN_SOURCE_FILL
        is_dark = not is_source and used.get(depth + 2, 0) >= OUTLIERS * len(members)
        used[depth] = 0 if is_dark else len(members)
        scales |= dict.fromkeys(members, Scale(0, 2 ** (depth + 2 * is_dark) - 1))
    return scales


def _by_units(spans: list[Span]) -> dict[Span, Scale]:
    """Float images of similar range share a scale.

    A small group takes the scale of a larger group, if its values fit that scale and stay visible.
    """
    groups: list[list[Span]] = []
    for span in sorted(spans, key=_magnitude):
        is_centred, size = _magnitude(span)
        last = _magnitude(groups[-1][-1]) if groups else (None, 0)
        if is_centred != last[0] or size > UNIT_RATIO * last[1]:
            groups.append([])
        groups[-1].append(span)
    larger, scales = list[tuple[int, Scale]](), dict[Span, Scale]()
    for group in sorted(groups, key=len, reverse=True):
        group_range = _range_of(group)
        enclosing = (
            scale
            for count, scale in larger
            if len(group) <= max(1, OUTLIERS * count)
            and scale.black <= group_range.black
            and (scale.white - scale.black) / 20 <= group_range.white - group_range.black
            and group_range.white <= scale.white
        )
        larger.append((len(group), next(enclosing, _customary(group_range))))
        scales |= dict.fromkeys(group, larger[-1][1])
    return scales


def _magnitude(span: Span) -> tuple[bool, float]:
    is_centred = span.low < -OVERSHOOT * max(span.high, min(1, -span.low))
    return is_centred, max(span.high, -span.low)


def _range_of(spans: list[Span]) -> Scale:
    """The range of all images, except a few that reach far beyond it, as a hot pixel does."""
    lows, highs = np.array([(span.low, span.high) for span in spans]).T
    reach, ends = UNIT_RATIO * np.median(highs - lows), []
    for extremes in (-lows, highs):
        is_near = extremes <= np.median(extremes) + reach
        ends.append(
            float(extremes[is_near].max() if is_near.mean() >= 1 - OUTLIERS else extremes.max())
        )
    return Scale(-ends[0], ends[1])


def _customary(observed: Scale) -> Scale:
    """The range that such values were most likely meant for."""
    if observed.black >= -OVERSHOOT and OUTLIERS <= observed.white <= 1 + OVERSHOOT:
        return Scale(0, 1)
    for white in (2**depth - 1 for depth in DEPTHS):
        if observed.black >= -OVERSHOOT * observed.white and white / 4 < observed.white <= white * (
            1 + OVERSHOOT
        ):
            return Scale(0, white)
    return observed
