"""DICOM's display pipeline (PS3.3 C.11): the modality LUT, the window, then one inversion."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, get_decoder

from shortcut_audit.data.images import dicom_codecs
from shortcut_audit.data.images.damage import require_not_filled, require_whole_frame
from shortcut_audit.data.images.deep import Deep
from shortcut_audit.data.images.depth import DEPTHS, span_of, stretched
from shortcut_audit.data.images.dicom_luts import Luts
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


def displayed(content: bytes) -> Image.Image | Deep:
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
        raise UnreadableError("DICOM file without an image")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise UnreadableError("DICOM file with several frames")
    require_within_limit(dataset.Rows * dataset.Columns)
    stored = _stored_values(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return Image.fromarray(stretched(colours, 0, 255 if colours.max() < 256 else 65535))
    if stored.ndim == 3:
        return Image.fromarray(stretched(stored, 0, 2**dataset.BitsStored - 1))
    if not np.isfinite(stored).all():
        raise UnreadableError("pixel values are not finite")
    return _grey(stored, dataset)


def _grey(stored: Values, dataset: pydicom.Dataset) -> Image.Image | Deep:
    inside, luts = ~_padding(stored, dataset), Luts(dataset)
    values = luts.modality(stored)
    # Both tags describe the same inversion.
    shape = dataset.get("PresentationLUTShape")
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE"
    if (grey := luts.voi(values)) is not None:
        return Image.fromarray((255 - grey if inverted else grey) * inside)
    span = span_of(values[inside | ~inside.any()], None)
    if values is not stored or span.kind == "signed":
        span = span._replace(kind="physical")
    elif span.kind == "unsigned":
        span = span._replace(bits=min(dataset.BitsStored, DEPTHS[-1]))
    return Deep(values[..., None], span, inside[..., None].astype(np.uint8), inverted)


def _stored_values(dataset: pydicom.Dataset) -> Values:
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = dataset.file_meta.TransferSyntaxUID
    syntax_name = f"DICOM transfer syntax {syntax.name}" + f" ({syntax})" * (syntax.name != syntax)
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise UnreadableError(f"{syntax_name}, which no package for pydicom decodes") from error
    try:
        values = dataset.pixel_array
    except RuntimeError as error:
        packages = "; ".join(decoder.missing_dependencies)
        cure = f" If the file is sound, install one of: {packages}" if packages else ""
        raise UnreadableError(f"{syntax_name} could not be decoded.{cure}") from error
    if syntax in uid.JPEGTransferSyntaxes or syntax in dicom_codecs.CODECS:
        require_whole_frame(get_frame(dataset.PixelData, 0, number_of_frames=1))
    if syntax in uid.JPEGTransferSyntaxes:
        require_not_filled(values, dataset.BitsStored)
    return values


def _padding(stored: Values, dataset: pydicom.Dataset) -> NDArray[np.bool_]:
    value = dataset.get("PixelPaddingValue")
    if not isinstance(value, int):
        return np.zeros(stored.shape, dtype=bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    low, high = sorted([value, limit if isinstance(limit, int) else value])
    return (stored >= low) & (stored <= high)
