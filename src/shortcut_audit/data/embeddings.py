"""Embeddings that stand in for images: their file, and the copies among them."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError

Embeddings = NDArray[np.floating]


def read_embeddings(file: Path, count: int, rows: pd.Index) -> Embeddings:
    """The file has a row for each of a table's `count` rows, of which these `rows` are kept."""
    try:
        embeddings = np.load(file.expanduser(), mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise AuditError(f"{file} cannot be read ({error}). Save it with numpy.save.") from error
    shape: tuple[int, ...] = getattr(embeddings, "shape", ())
    if len(shape) != 2 or shape[0] != count or embeddings.dtype.kind != "f":
        raise AuditError(
            f"{file} has the shape {list(shape)}, and its table has {count:,} rows. Save one array "
            "of floats with a row for each row of the table, in its order and before any filter."
        )
    return embeddings if len(rows) == count else embeddings[rows]


def digests_of(samples: NDArray[np.number]) -> pd.Series:
    """Hashes each embedding or image."""
    return pd.Series([hashlib.sha256(own.tobytes()).digest() for own in samples])
