"""Stacks the slices of a DICOM series by their positions, whatever their names and numbers are."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray

from shortcut_audit.core.metrics import Floats
from shortcut_audit.data.folder import files_in
from shortcut_audit.data.images.dicom import Display, header_of, stored_values
from shortcut_audit.data.images.headers import has_burnt_in_text, header_facts
from shortcut_audit.data.images.picture import UnreadableError, require_few_voxels

GEOMETRY = "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"
# Scanners round positions, so a step may differ from the usual one by this share.
STEP_TOLERANCE = 0.1
# They round the directions' cosines by less than this.
COSINE_TOLERANCE = 1e-3
# DICOM's first two axes lead left and back, and those of NIfTI right and forth.
LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def read_series(folder: Path) -> tuple[NDArray[np.float32], Floats, dict[str, Any]]:
    """Returns the values, the affine and the facts. Files without an image are passed over."""
    headers = {file: own for file in files_in(folder) if "Rows" in (own := header_of(file))}
    if len(headers) < 2:
        raise UnreadableError(
            "a folder without a series of DICOM files. Name the folder that holds the slices, "
            "or convert the volume to NIfTI"
        )
    if (count := len({own.get("SeriesInstanceUID") for own in headers.values()})) > 1:
        raise UnreadableError(f"a folder with {count} DICOM series. Give each its own folder")
    numbers = [list(map(Display(own).numbers, GEOMETRY)) for own in headers.values()]
    if any(list(map(len, own)) != [3, 6, 2] for own in numbers):
        raise UnreadableError("DICOM slices without their position, orientation or spacing")
    positions, cosines, spacings = map(np.array, zip(*numbers, strict=True))
    (size, *others) = {(own.Rows, own.Columns) for own in headers.values()}
    if others or np.ptp(cosines, axis=0).max() > COSINE_TOLERANCE:
        raise UnreadableError("DICOM slices of different sizes or planes. Remove any localiser")
    across, down = cosines[0].reshape(2, 3)
    depths = positions @ np.cross(across, down)
    order = np.argsort(depths)
    files = [list(headers)[number] for number in order]
    _require_even(depths[order], files)
    step = (positions[order[-1]] - positions[order[0]]) / (len(files) - 1)
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([step, down * spacings[0, 0], across * spacings[0, 1]])
    # The first slice speaks for all, unless another has burnt-in text.
    telling = next((own for own in files if has_burnt_in_text(headers[own])), files[0])
    return _stacked(files, size), LPS_TO_RAS @ affine, header_facts(telling.read_bytes())


def _stacked(files: list[Path], size: tuple[int, int]) -> NDArray[np.float32]:
    """Each slice may have its own scale, as in PET."""
    require_few_voxels(shape := (len(files), *size))
    values = np.empty(shape, np.float32)
    for number, file in enumerate(files):
        dataset = pydicom.dcmread(file, force=True)
        values[number] = Display(dataset).modality(stored_values(dataset))
    return values


def _require_even(depths: Floats, files: list[Path]) -> None:
    steps = np.diff(depths)
    usual = np.quantile(steps, 0.5, method="lower")
    odd = np.flatnonzero((np.abs(steps - usual) > STEP_TOLERANCE * usual) | (steps == 0))
    if len(odd):
        step, pair = steps[odd[0]], f"{files[odd[0]].name} and {files[odd[0] + 1].name}"
        if step <= STEP_TOLERANCE * usual:
            raise UnreadableError(f"a DICOM series in which {pair} lie in one place. Keep one")
        what = "a missing slice" if step > 1.5 * usual else "uneven slices"
        raise UnreadableError(
            f"a DICOM series with {what}: {pair} lie {step:.3g} mm apart, and the others "
            f"{usual:.3g} mm"
        )
