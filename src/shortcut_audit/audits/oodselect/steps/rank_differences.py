"""Tests phrases about a subset on images that their proposer did not see."""

from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.comparison import tested
from shortcut_audit.audits.oodselect.differences import origins_of, ranked
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import decoded
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.hub.inference import similarities


def main(
    shift: str,
    phrases: list[str],
    count: int,
    source: Source,
    pixels: Pixels,
    seed: int,
    device: Device,
    ranker: Path,
    compared: Path,
    differences: Path,
    captions: Path | None = None,
    proposals: Path | None = None,
) -> None:
    seen = read_table(captions)["sample_id"] if captions else pd.Series([], dtype="str")
    rows = tested(read_table(compared), seen, count)
    origins = origins_of(phrases, read_table(proposals)["phrase"].tolist() if proposals else [])
    cosines = np.zeros((len(rows), len(origins)))
    if origins and rows["_selected"].nunique() == 2:
        images = decoded(rows["path"].tolist(), source, pixels)
        cosines = similarities(ranker, images, list(origins), resolve_device(device))
    write_table(ranked(origins, cosines, rows, seed).assign(shift=shift), differences)
