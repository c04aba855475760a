"""Reads a NIfTI file or a DICOM series as its true values, in slices that a viewer would show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.data.images.depth import Scale, stretched
from shortcut_audit.data.images.picture import DAMAGED, NIFTI, UnreadableError, require_few_voxels

Voxels = NDArray[np.float32]
# Each letter says where an axis leads: right or left, anterior or posterior, superior or inferior.
SAGITTAL = "LIP"
CORONAL = "PIL"
AXIAL = "SPL"
# nibabel calls this order canonical.
CANONICAL = "RAS"
# A volume is cut in the plane of its acquisition if those slices are this much the thickest.
ANISOTROPY = 1.2
# Values below this are air in Hounsfield units, which mean the same in every volume.
AIR = -500
CT_WINDOW = Scale(-1000, 1000)
# Other units are arbitrary, so each volume is shown between these shares of its own values.
WINDOW_SHARES = 0.005, 0.995
# Some of the voxels suffice to find those.
WINDOW_VOXELS = 100_000
MILLIMETRES = {"meter": 1000, "micron": 0.001}


@dataclass(frozen=True)
class Volume:
    # Slices x rows x columns.
    values: Voxels
    # In millimetres, along each axis.
    spacing: Floats
    axes: str = AXIAL
    facts: dict[str, Any] = field(default_factory=dict)

    def turned(self, axes: str) -> "Volume":
        """Permutes and flips the axes, so no value is interpolated."""
        from nibabel.orientations import apply_orientation, axcodes2ornt, ornt_transform

        turn = ornt_transform(axcodes2ornt(self.axes), axcodes2ornt(axes))
        values = np.array(apply_orientation(self.values, turn), np.float32, order="C")
        return Volume(values, self.spacing[np.argsort(turn[:, 0])], axes, self.facts)

    @cached_property
    def window(self) -> Scale:
        """The values that pages and edits take for black and for white."""
        step = math.ceil((self.values.size / WINDOW_VOXELS) ** (1 / 3))
        low, high = np.nanquantile(self.values[::step, ::step, ::step], WINDOW_SHARES)
        if not low < high:
            low, high = np.nanmin(self.values), np.nanmax(self.values)
        return CT_WINDOW if low < AIR else Scale(float(low), float(high))

    def slices(self, count: int) -> NDArray[np.uint8]:
        """Returns so many evenly spaced slices in grey levels. A single one is the middle one."""
        chosen = self.values[evenly(count, len(self.values))]
        return stretched(np.nan_to_num(chosen, copy=False, nan=self.window.black), *self.window)

    def picture(self, values: NDArray[np.uint8]) -> Image.Image:
        """Shows one slice with square pixels."""
        extent = np.multiply(values.shape, self.spacing[1:]) / self.spacing[1:].min()
        height, width = extent.round().astype(int).tolist()
        return Image.fromarray(values).resize((width, height))

    @property
    def description(self) -> dict[str, Any]:
        """Its entries in the table of files."""
        return self.facts | {
            "height": self.values.shape[1],
            "width": self.values.shape[2],
            "volume-thickness": round(float(self.spacing[0]), 2),
            "volume-range": self.window.white - self.window.black,
        }


def evenly(count: int, length: int) -> NDArray[np.intp]:
    """Picks the middles of `count` equal parts of a range."""
    return ((np.arange(count) + 0.5) * length / count).astype(np.intp)


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI) or path.is_dir()


def read_volume(path: Path) -> Volume:
    """Reads a NIfTI file, or the folder of a DICOM series."""
    from nibabel.orientations import aff2axcodes

    from shortcut_audit.data.images.series import read_series  # pydicom is slow to import.

    if not is_volume(path):
        raise UnreadableError("no volume. Name a NIfTI file, or the folder of a DICOM series")
    try:
        values, affine, facts = read_series(path) if path.is_dir() else _nifti(path)
        axes, spacing = "".join(aff2axcodes(affine)), np.linalg.norm(affine[:3, :3], axis=0)
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:  # Each library fails in its own ways on a damaged file.
        raise UnreadableError(DAMAGED) from error
    stored = Volume(values, spacing, axes, facts | {"volume-orientation": axes})
    return stored.turned(_plane_of(axes, spacing))


@dataclass(frozen=True)
class VolumeFiles:
    """Each volume is read when it is asked for."""

    root: Path
    paths: Sequence[str]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> Volume:
        try:
            return read_volume(self.root / self.paths[row])
        except UnreadableError as error:
            raise AuditError(f"{self.paths[row]}: {error}.") from error


def _plane_of(axes: str, spacing: Floats) -> str:
    if spacing.max() < ANISOTROPY * np.median(spacing):
        return AXIAL
    across = axes[spacing.argmax()]
    return SAGITTAL if across in "RL" else CORONAL if across in "AP" else AXIAL


def _nifti(path: Path) -> tuple[Voxels, Floats, dict[str, Any]]:
    import nibabel

    image: Any = nibabel.squeeze_image(nibabel.load(path))
    if image.ndim != 3:
        raise UnreadableError(
            f"a NIfTI file with {image.ndim} axes. Save each volume of 3 axes as a file, and list "
            "those as views"
        )
    require_few_voxels(image.shape)
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise UnreadableError("a NIfTI file that states no orientation. Save it with its affine")
    affine = image.affine * MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)
    facts = {"file-format": "NIfTI", "file-depth": image.get_data_dtype().name}
    return image.get_fdata("unchanged", np.float32), affine, facts
