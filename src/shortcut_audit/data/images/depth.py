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

from shortcut_audit.core.errors import listing
from shortcut_audit.data.images.picture import UnreadableError

DEPTHS = (8, 10, 12, 14, 16)
# Images are outliers if they number less than this share of the images with another scale. A hot
# pixel makes an outlier.
OUTLIERS = 0.1
# This many alike images are no accident, but may be a source of their own.
MIN_SOURCE_IMAGES = 5
# Images evidently have a bit depth if most reach this share of its white.
MIN_SOURCE_FILL = 0.8
# A few stray images with another scale move no result, if they stay below this share.
NEGLIGIBLE = 0.01
# Below a quarter of the scale, images would fit the next smaller depth. A sixteenth looks black.
DARK_LEVELS = (1 / 4, 1 / 16)
# A bicubic resize takes values from 0 to 1 a little beyond both.
OVERSHOOT = 0.2
# Floats whose ranges differ by this factor, with none between, are in other units.
UNIT_RATIO = 2
# Standardised images stay below this, and images from 0 to 255 reach beyond it.
MAX_Z_SCORE = 20
# Values below this are Hounsfield units, which mean the same in every image.
AIR_LEVEL = -100
# A lowest value that lies this share of the range below all others pads the field of view.
PADDING_GAP = 0.02


class Span(NamedTuple):
    """The type and range of an image's values."""

    kind: Literal["unsigned", "signed", "float", "physical"]
    low: float
    high: float
    # The bits that the image's header or the user states, or 0.
    bits: int = 0


class Scale(NamedTuple):
    black: float
    white: float


# The usual ranges of grey levels, with their names in a message.
CUSTOMARY = {Scale(0, 2**bits - 1): f"as {bits}-bit" for bits in DEPTHS}


def span_of(values: NDArray[np.number], bit_depth: int | None, header_bits: int = 0) -> Span:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise UnreadableError("pixel values are not finite")
    if low < 0 and (above := float(values.min(where=values > low, initial=high))) < high:
        low = above if above - low > PADDING_GAP * (high - above) else low
    if bit_depth and low >= 0 and high >= 2**bit_depth:
        raise UnreadableError(f"pixel values exceed dataset.bit_depth ({bit_depth} bits)")
    bits = min(filter(None, (bit_depth, header_bits)), default=0)
    if values.dtype.kind == "i" or (values.dtype.kind == "u" and high >= 2**16):
        return Span("signed", low, high, bits)
    return Span("float" if values.dtype.kind == "f" else "unsigned", low, high, bits)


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
        return span.bits or bit_depth or "counts"

    families: dict[str | int, list[Span]] = defaultdict(list)
    for span in spans:
        families[family(span)].append(span)
    scales = _by_depth(families.pop("counts", [])) | _by_units(families.pop("float", []))
    for bits, members in families.items():
        scale = _range_of(members)
        if isinstance(bits, int):  # Scanners often fill a small part of what they declare.
            scale = Scale(0, 2 ** min(bits, bit_depth or _depth_of(scale.white)) - 1)
        scales |= dict.fromkeys(members, scale)
    return [scales[span] for span in spans]


def scale_warning(files: pd.DataFrame) -> str | None:
    """Says why a guessed scale may set sources apart or leave images nearly black, if it may."""
    images = files[files["reason"].isna()].fillna({"black": 0, "white": 255})
    is_stated = (images["black"] == 0) & (images["white"] == 2 ** images["bits"] - 1)
    guessed = images[images["kind"].notna() & ~is_stated]
    if guessed.empty or not (doubt := _unequal_scales(guessed, images) or _unequal_values(guessed)):
        return None
    return (
        f"The files of {len(guessed):,} images do not say which values are black and white, so "
        f"that was guessed. {doubt}"
    )


def _unequal_scales(guessed: pd.DataFrame, images: pd.DataFrame) -> str | None:
    """A guess may differ from a stated scale only if the images evidently fill a customary one."""
    [(usual, _)] = _scale_counts(guessed).most_common(1)
    is_customary = usual in CUSTOMARY or usual == (0, 1)
    is_evident = is_customary and _fills(guessed).median() >= MIN_SOURCE_FILL
    counts = _scale_counts(guessed if is_evident else images)
    if min(len(guessed), counts.total() - counts[usual]) < _source_size(images, NEGLIGIBLE):
        return None
    names = (f"{n:,} {_name(scale)}" for scale, n in sorted(counts.items()))
    return f"Equal tissue may differ in grey, as we read {listing(names, 8, quote=False)}."


def _unequal_values(guessed: pd.DataFrame) -> str | None:
    """Looks for images that share the others' scale, although they seem to be in other units."""
    fewest, fills = max(2, _source_size(guessed, OUTLIERS)), _fills(guessed)
    with_air = (guessed["low"] < np.minimum(AIR_LEVEL, -OVERSHOOT * guessed["high"])).sum()
    if min(with_air, positive := (guessed["low"] >= 0).sum()) >= fewest:
        return (
            f"Values go far below 0 in {with_air:,} of them, as in CT, and never in {positive:,}."
        )
    for level in DARK_LEVELS:
        dark, next_brighter = (fills < level).sum(), fills.between(level, 1.5 * level).sum()
        # Within one collection, dark images shade gradually into the others.
        if dark >= fewest and dark > 3 * next_brighter:
            return f"The guess leaves {dark:,} of them with under {level:.0%} of the grey levels."
    return None


def _source_size(images: pd.DataFrame, share: float) -> float:
    return min(MIN_SOURCE_IMAGES, share * len(images))


def _scale_counts(images: pd.DataFrame) -> Counter[Scale]:
    return Counter(map(Scale, images["black"], images["white"]))


def _fills(images: pd.DataFrame) -> pd.Series:
    """Returns the share of its scale that each image uses."""
    return (images["high"] - images["low"].clip(upper=0)) / (images["white"] - images["black"])


def _name(scale: Scale) -> str:
    return CUSTOMARY.get(scale, f"from {scale.black:.5g} to {scale.white:.5g}")


def _depth_of(high: float) -> int:
    return next(bits for bits in DEPTHS if high < 2**bits)


def _by_depth(spans: list[Span]) -> dict[Span, Scale]:
    """Images that fall one step short of a depth that others use are dark images of that depth.

    On their own they would come out four times as bright, and brightness may go with the label.
    """
    highs = np.array([span.high for span in spans])
    depths, scales = np.array(list(map(_depth_of, highs))), dict[int, Scale]()
    for depth in sorted(set(depths.tolist()), reverse=True):
        own = highs[depths == depth] / 2**depth
        # A source's values stop at its white, whereas those of dark images run on beyond it.
        below, above = np.histogram(highs / 2**depth, [MIN_SOURCE_FILL, 1, 1.5])[0]
        is_filled = len(own) >= MIN_SOURCE_IMAGES and np.median(own) >= MIN_SOURCE_FILL
        is_source = is_filled and below > above
        is_dark = not is_source and (depths == depth + 2).sum() >= OUTLIERS * len(own)
        scales[depth] = scales[depth + 2] if is_dark else Scale(0, 2**depth - 1)
    return {span: scales[_depth_of(span.high)] for span in spans}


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
    """Returns whether the values go further below 0 than a resize takes them, and their size."""
    size = max(span.high, -span.low)
    return span.low < -OVERSHOOT * (size if size > MAX_Z_SCORE else min(size, 1)), size


def _range_of(spans: list[Span]) -> Scale:
    """The range of all images, except a few that reach far beyond it, as a hot pixel does."""
    lows, highs = np.array([(span.low, span.high) for span in spans]).T
    reach, ends = UNIT_RATIO * np.median(highs - lows), []
    for extremes in (-lows, highs):
        is_near = extremes <= np.median(extremes) + reach
        ends.append(float(max(extremes[is_near] if is_near.mean() >= 1 - OUTLIERS else extremes)))
    return Scale(-ends[0], ends[1])


def _customary(observed: Scale) -> Scale:
    """The range that such values were most likely meant for."""
    low, high = observed
    if low >= -OVERSHOOT and OUTLIERS <= high <= 1 + OVERSHOOT:
        return Scale(0, 1)
    fitting = (scale for scale in CUSTOMARY if 1 / 4 < high / scale.white <= 1 + OVERSHOOT)
    return next(fitting, observed) if low >= -OVERSHOOT * high else observed
