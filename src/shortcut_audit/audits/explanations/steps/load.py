"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shortcut_audit.audits.explanations.audit import ExplanationsAudit
from shortcut_audit.audits.explanations.results import Results
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images


def load(audit: ExplanationsAudit, files: Sequence[Path]) -> Results:
    tables = {file.stem: read_table(file) for file in files if file.suffix == ".parquet"}
    arrays = {file.stem: open_images(file) for file in files if file.suffix == ".npy"}
    originals, maps = arrays.pop("originals"), arrays.pop("maps")
    return Results(tables, originals, maps.view(np.float32), arrays)
