"""What an image file is, and why decoding one may give nothing."""

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".jp2", ".j2k", ".pgm", ".ppm", ".pnm", ".dcm", ".dicom", ".ima"}
)
MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels"
DAMAGED = "truncated or damaged image"


class UnreadableError(Exception):
    """The message is the reason that `excluded.parquet` gives."""


def require_within_limit(pixels: int) -> None:
    """Checks the size that the header states, before any memory is taken."""
    if pixels > MAX_PIXELS:
        raise UnreadableError(TOO_LARGE)


def is_dicom(start: bytes) -> bool:
    # Old files lack the preamble, and start with a tag of group 2 or 8.
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0", b"\0\x08")


def image_suffix(name: str) -> str:
    """Returns the suffix of an image file's name, and an empty string for any other name."""
    suffix = name[name.rfind(".") :].lower()
    return suffix if suffix in IMAGE_SUFFIXES else ""
