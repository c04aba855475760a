"""One file to the 8-bit picture that a viewer would show, at the study's size."""

import io
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from shortcut_audit.data.images.depth import to_eight_bits
from shortcut_audit.data.images.fitting import HEADROOM, fit
from shortcut_audit.data.images.picture import (
    DAMAGED,
    TOO_LARGE,
    Picture,
    UnreadableError,
    is_dicom,
    require_within_limit,
)
from shortcut_audit.study.dataset import Pixels

# Pillow knows more, but some of them start other programs.
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def decode(content: bytes, settings: Pixels) -> Picture:
    if not content:
        raise UnreadableError("empty file")
    try:
        with warnings.catch_warnings(action="ignore"):
            image, depth = _shown(content, settings)
    except UnreadableError:
        raise
    except ImportError as error:
        raise UnreadableError(
            f"needs the package {error.name}: pip install {error.name}"
        ) from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableError("not an image") from error
    except MemoryError:
        raise
    except Exception as error:  # Each codec fails in its own ways on a damaged file.
        raise UnreadableError(DAMAGED) from error
    return Picture(fit(image, settings), depth)


def _shown(content: bytes, settings: Pixels) -> tuple[Image.Image, int]:
    if is_dicom(content):
        from shortcut_audit.data.images.dicom import displayed  # pydicom is slow to import

        return Image.fromarray(displayed(content)), 0
    if content.startswith(TIFF_STARTS) and (deep := _deep_tiff(content, settings)):
        return deep
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    require_within_limit(image.width * image.height)
    if not (settings.largest_region or settings.window):
        image.draft(None, (HEADROOM * settings.image_size,) * 2)
    if (values := _deep_values(image, content)) is not None:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return _from_deep(values, settings.bit_depth, orientation)
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return _plain(image), 0


def _deep_values(image: Image.Image, content: bytes) -> NDArray[np.number] | None:
    """Pillow keeps only the high byte of 16-bit colour, which is nearly black for 12-bit values."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    deep_png = image.format == "PNG" and content[24] == 16
    if not (deep_png or (image.format == "JPEG2000" and image.mode != "L")):
        return None
    import imagecodecs

    values = (imagecodecs.png_decode if deep_png else imagecodecs.jpeg2k_decode)(content)
    return values if values.itemsize > 1 else None


def _deep_tiff(content: bytes, settings: Pixels) -> tuple[Image.Image, int] | None:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        # Pages of another size are previews.
        if file.pages.is_multipage and file.pages[1].shape == page.shape:
            raise UnreadableError("TIFF file with several frames")
        if page.dtype is None or page.dtype.itemsize == 1:
            return None
        require_within_limit(page.size // min(page.samplesperpixel, 4))
        kind, kinds = page.photometric, tifffile.PHOTOMETRIC
        colours = {kinds.MINISBLACK: 1, kinds.MINISWHITE: 1, kinds.RGB: 3}.get(kind)  # type: ignore[call-overload]
        alpha = page.extrasamples in ((1,), (2,))
        if not colours or page.samplesperpixel > colours + 1 or page.imagedepth > 1:
            raise UnreadableError("a TIFF of more than 8 bits that is neither grey nor RGB")
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
        values = np.atleast_3d(values)[..., : colours + alpha]
        image, depth = _from_deep(values, settings.bit_depth, int(page.tags.valueof(274, 1)))
    return (ImageOps.invert(image), 0) if kind == kinds.MINISWHITE else (image, depth)


def _from_deep(
    values: NDArray[np.number], stated: int | None, orientation: int
) -> tuple[Image.Image, int]:
    values = np.atleast_3d(values)
    colours = 3 if values.shape[2] >= 3 else 1
    pixels, depth = to_eight_bits(values[..., :colours], stated)
    if values.shape[2] > colours:
        alpha = values[..., -1:]
        pixels = (pixels * (alpha / (alpha.max() or 1))).round().astype(np.uint8)
    image = Image.fromarray(pixels if colours == 3 else pixels[..., 0])
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image, depth


def _plain(image: Image.Image) -> Image.Image:
    """`L` or sRGB, with transparent parts on black."""
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    elif image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if profile and image.mode != "L" and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image.convert("RGB") if image.mode == "CMYK" else image


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    try:
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in (own.profile.profile_description or "").lower():
            return None
        return ImageCms.buildTransform(own, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # A viewer ignores a broken profile too.
