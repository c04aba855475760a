"""Reads pixels of more than 8 bits as stored, and holds them until their scale is known."""

import io
import math
import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from shortcut_audit.data.images.depth import Scale, Span, span_of, stretched
from shortcut_audit.data.images.picture import DAMAGED, UnreadableError, require_within_limit

Transpose = Image.Transpose
# The keys are EXIF orientations. Pillow's own function also rewrites the metadata, and fails where
# the metadata is malformed.
EXIF_TRANSPOSES = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
# A PGM or PPM file starts with its kind, width, height and white, among spaces and comments.
PNM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)+(\d+)" * 3 + rb"\s")


@dataclass(frozen=True)
class Deep:
    values: NDArray[np.number]  # H x W x 1 or 3
    span: Span
    # Opacity runs from 0 to 1. What is transparent, or pads the field of view, is black.
    opacity: NDArray[np.number] | None = None
    inverted: bool = False
    orientation: int = 1
    # The width and height to show, where the stored pixels are not square.
    size: tuple[int, int] | None = None

    @classmethod
    def of(cls, bands: NDArray[np.number], bit_depth: int | None, white: int = 0) -> "Deep":
        """Takes grey or RGB bands, with or without transparency, and the header's `white`."""
        bands = np.atleast_3d(bands)
        values, alpha = np.split(bands, [3 if bands.shape[2] >= 3 else 1], axis=2)
        opacity = alpha[..., -1:] / (alpha.max() or 1) if alpha.size else None
        # A header of 16 bits says nothing, since such files often hold 12.
        bits = white.bit_length() if values.dtype.kind == "u" and white < 2**16 - 1 else 0
        if white < (full := 2 ** min(bits, bit_depth or bits) - 1):
            values = (values * (full / white)).round().astype(np.uint16)
        return cls(values, span_of(values, bit_depth, bits), opacity)

    def shown(self, scale: Scale) -> Image.Image:
        pixels = stretched(self.values, *scale)
        pixels = 255 - pixels if self.inverted else pixels
        if self.opacity is not None:
            pixels = (pixels * self.opacity).round().astype(np.uint8)
        image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
        return upright(image.resize(self.size or image.size), self.orientation)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    transpose = EXIF_TRANSPOSES.get(orientation)
    return image if transpose is None else image.transpose(transpose)


def deep_tiff(content: bytes, bit_depth: int | None) -> Deep | None:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        # Pages of another size are previews.
        if file.pages.is_multipage and file.pages[1].shape == page.shape:
            raise UnreadableError("TIFF file with several frames")
        if page.dtype is None or page.dtype.name in ("uint8", "bool"):
            return None
        require_within_limit(page.size // min(page.samplesperpixel, 4))
        kind, kinds = page.photometric, tifffile.PHOTOMETRIC
        colours = {kinds.MINISBLACK: 1, kinds.MINISWHITE: 1, kinds.RGB: 3}.get(kind)  # type: ignore[call-overload]
        alpha = page.extrasamples in ((1,), (2,))
        if not colours or page.samplesperpixel > colours + 1 or page.imagedepth > 1:
            raise UnreadableError("a TIFF of more than 8 bits that is neither grey nor RGB")
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
        values = np.atleast_3d(values)[..., : colours + alpha]
        orientation = int(page.tags.valueof(ExifTags.Base.Orientation.value, 1))
    deep = Deep.of(values, bit_depth, 2**page.bitspersample - 1)
    return replace(deep, inverted=kind == kinds.MINISWHITE, orientation=orientation)


def deep_jpeg2000(content: bytes, bit_depth: int | None) -> Deep | None:
    """Pillow would shift the values to 16 or 8 bits, and add an offset to signed ones."""
    import imagecodecs

    # The codestream's first segment has the first component's sign and precision in this byte.
    bits = 1 + content[content.index(b"\xff\x4f\xff\x51") + 42] % 128
    return Deep.of(imagecodecs.jpeg2k_decode(content), bit_depth, 2**bits - 1) if bits > 8 else None


def deep_pnm(content: bytes, bit_depth: int | None) -> Deep | None:
    """Pillow would stretch grey values to 16 bits, and shrink colours to 8."""
    if not (header := PNM_HEADER.match(content)) or int(header[4]) < 256:
        return None
    kind, width, height, white = map(int, header.groups())
    shape, body = (height, width, 3 if kind in (3, 6) else 1), content[header.end() :]
    if kind in (2, 3):  # These hold their values as text.
        values = np.array(re.sub(rb"#[^\r\n]*", b"", body).split()[: math.prod(shape)], np.uint16)
    else:
        values = np.frombuffer(body, ">u2", math.prod(shape))
    if values.max() > white:
        raise UnreadableError(DAMAGED)
    return Deep.of(values.reshape(shape), bit_depth, white)
