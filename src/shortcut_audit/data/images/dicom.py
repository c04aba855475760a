"""DICOM's display pipeline (PS3.3 C.11): the modality LUT, the window, then one inversion."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder
from pydicom.pixels.processing import apply_voi

from shortcut_audit.data.images import dicom_codecs
from shortcut_audit.data.images.depth import stretched
from shortcut_audit.data.images.picture import UnreadableError, is_dicom, require_within_limit

Values = NDArray[np.number]
dicom_codecs.register()


def header_of(path: Path, tags: Sequence[int]) -> pydicom.Dataset:
    with path.open("rb") as file:
        if not is_dicom(file.read(132)):
            return pydicom.Dataset()
        file.seek(0)
        header = pydicom.dcmread(
            file, force=True, stop_before_pixels=True, specific_tags=list(tags)
        )
    header.update(header.file_meta)
    return header


def displayed(content: bytes) -> NDArray[np.uint8]:
    """H x W, or H x W x 3."""
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
        raise UnreadableError("DICOM file without an image")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise UnreadableError("DICOM file with several frames")
    require_within_limit(dataset.Rows * dataset.Columns)
    stored = _stored_values(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return stretched(colours, 0, 255 if colours.max() < 256 else 65535)
    if stored.ndim == 3:
        return stretched(stored, 0, 2**dataset.BitsStored - 1)
    if not np.isfinite(stored).all():
        raise UnreadableError("pixel values are not finite")

    padding = _padding(stored, dataset)
    grey = _windowed(apply_modality_lut(stored, dataset), stored, ~padding, dataset)
    # Both tags describe the same inversion.
    shape = dataset.get("PresentationLUTShape")
    if dataset.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE":
        grey = 255 - grey
    grey[padding] = 0
    return grey


def _stored_values(dataset: pydicom.Dataset) -> Values:
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = dataset.file_meta.TransferSyntaxUID
    named = f"DICOM transfer syntax {syntax.name}" + f" ({syntax})" * (syntax.name != syntax)
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise UnreadableError(f"{named}, which no package for pydicom decodes") from error
    try:
        return dataset.pixel_array
    except RuntimeError as error:
        packages = "; ".join(decoder.missing_dependencies)
        cure = f" If the file is sound, install one of: {packages}" if packages else ""
        raise UnreadableError(f"{named} could not be decoded.{cure}") from error


def _padding(stored: Values, dataset: pydicom.Dataset) -> NDArray[np.bool_]:
    value = dataset.get("PixelPaddingValue")
    if not isinstance(value, int):
        return np.zeros(stored.shape, dtype=bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    low, high = sorted([value, limit if isinstance(limit, int) else value])
    return (stored >= low) & (stored <= high)


def _windowed(
    values: Values, stored: Values, inside: NDArray[np.bool_], dataset: pydicom.Dataset
) -> NDArray[np.uint8]:
    if tables := dataset.get("VOILUTSequence"):
        bits = tables[0].LUTDescriptor[2]
        return stretched(apply_voi(np.rint(values).astype(np.int64), dataset), 0, 2**bits - 1)
    centre, width = _first(dataset.get("WindowCenter")), _first(dataset.get("WindowWidth"))
    if centre is not None and width is not None and width > 0:
        function = dataset.get("VOILUTFunction")
        if function == "SIGMOID":
            return stretched(np.tanh(2 * (values.astype(np.float32) - centre) / width), -1, 1)
        exact = function == "LINEAR_EXACT" or width <= 1
        return stretched(values, centre - width / 2, centre + width / 2 - (not exact))
    # Without a window, show the stored range, unless the picture would be hard to see in it.
    top = 2 ** int(dataset.get("BitsStored") or 0) - 1
    shown = values[inside] if inside.any() else values
    plain = stored.dtype.kind == "u" and not dataset.get("ModalityLUTSequence")
    if plain and (top == 255 or np.ptp(stored) >= top / 4):
        shown = apply_modality_lut(np.array([0, top]), dataset)
    return stretched(values, float(shown.min()), float(shown.max()))


def _first(value: Any) -> float | None:
    value = value[0] if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)
