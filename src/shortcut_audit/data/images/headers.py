"""Reads what a file says of how its image was made."""

import hashlib
import io
import warnings
import zlib
from contextlib import suppress
from typing import Any

from PIL import Image, JpegImagePlugin

from shortcut_audit.data.images.decoding import IMAGE_FORMATS
from shortcut_audit.data.images.picture import is_dicom

EQUIPMENT = {
    "dicom-manufacturer": ["Manufacturer"],
    "dicom-model": ["ManufacturerModelName"],
    "dicom-institution": ["InstitutionName"],
    "dicom-station": ["StationName", "DeviceSerialNumber", "DetectorID"],
    "dicom-software": ["SoftwareVersions"],
    "dicom-detector": ["Modality", "DetectorType"],
}
# These may name a place, a device or a person, so only a hash of them is kept.
IDENTIFYING = ("dicom-institution", "dicom-station", "file-profile")
# This column of the files and of the samples marks an image that may show a patient's name.
BURNT_IN = "_burnt_in"
# The sum of the JPEG standard's table for brightness, which the usual encoders use at quality 50.
STANDARD_STEPS = 3688
SUBSAMPLINGS = {0: ", 4:4:4", 1: ", 4:2:2", 2: ", 4:2:0"}


def header_facts(content: bytes) -> dict[str, str | int]:
    """Returns the stored `width` and `height`, and the facts that the file has.

    A file's length is no fact, since it follows what the image shows.
    """
    # The pixels have been decoded, so a header that cannot be read only says nothing.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        facts = _of_dicom(content) if is_dicom(content) else _of_picture(content)
        return {
            name: hashlib.sha256(str(value).encode()).hexdigest() if name in IDENTIFYING else value
            for name, value in facts.items()
            if value
        }
    return {}


def has_burnt_in_text(header: Any) -> bool:
    return str(header.get("BurnedInAnnotation")).strip().upper() == "YES"


def _of_picture(content: bytes) -> dict[str, str | int]:
    image = Image.open(io.BytesIO(content), formats=IMAGE_FORMATS)
    compression, bits = image.info.get("compression"), 16 if ";16" in image.mode else 8
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        compression = _jpeg_tables(image)
    if image.format == "PNG":
        bits = content[24]  # Pillow does not tell the depth of a colour file.
    return {
        "width": image.width,
        "height": image.height,
        "file-format": str(image.format),
        "file-mode": image.mode,
        "file-depth": f"{32 if image.mode in ('I', 'F') else bits} bits",
        "file-compression": str(compression or ""),
        "file-profile": (image.info.get("icc_profile") or b"").hex(),
    }


def _jpeg_tables(image: JpegImagePlugin.JpegImageFile) -> str:
    """Cameras have tables of their own, which the checksum tells apart at the same quality."""
    tables = list(image.quantization.values())
    scale = 100 * sum(tables[0]) / STANDARD_STEPS
    quality = 100 - scale / 2 if scale <= 100 else 5000 / scale
    subsampling = SUBSAMPLINGS.get(JpegImagePlugin.get_sampling(image), "")
    return f"quality {quality:.0f}{subsampling}, tables {zlib.crc32(repr(tables).encode()):08x}"


def _of_dicom(content: bytes) -> dict[str, str | int]:
    import pydicom  # It is slow to import.

    header = pydicom.dcmread(io.BytesIO(content), force=True, stop_before_pixels=True)
    syntax = header.file_meta.get("TransferSyntaxUID")
    equipment = {
        name: " ".join(str(header.get(tag) or "") for tag in tags).strip()
        for name, tags in EQUIPMENT.items()
    }
    return equipment | {
        "width": header.Columns,
        "height": header.Rows,
        "file-format": "DICOM",
        BURNT_IN: "yes" if has_burnt_in_text(header) else "",
        "file-mode": str(header.PhotometricInterpretation),
        "file-depth": f"{header.BitsStored} bits",
        "file-compression": syntax.name if syntax else "",
    }
