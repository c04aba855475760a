"""Decodes the samples from their originals, framed as an external model's owner frames them."""

from pathlib import Path

from shortcut_audit.core.files import write_array
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.array import write_images
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.models.external.config import Preprocessing
from shortcut_audit.models.external.framing import Framing


def main(
    preprocessing: Preprocessing,
    source: Source,
    pixels: Pixels,
    files: Path,
    images: Path,
    zooms: Path,
    note: Path | None = None,
    threads: int = 1,
) -> None:
    pictures = Pictures.read(files, source, pixels)
    framing = Framing(preprocessing, pixels.resize, note)
    write_images(framing.blocks(pictures, threads), framing.shape(pictures), images, framing.dtype)
    write_array(framing.zooms(pictures.files["aspect"], pixels.resize), zooms)
