"""What stands in for decoding, and for the search for copies, where the samples are texts."""

import pandas as pd

from shortcut_audit.core.text import fold
from shortcut_audit.data.config.dataset import TEXT
from shortcut_audit.data.folder import FileRecord
from shortcut_audit.data.images.files import UNKNOWN, files_table


def without_files(paths: list[str]) -> pd.DataFrame:
    """A text or a row of scores has no file of its own, and none is unreadable."""
    return files_table(FileRecord(path)._asdict() | UNKNOWN for path in paths)


def repeated_texts(rows: pd.DataFrame) -> pd.DataFrame:
    """Pairs each copy with the first sample that has its text, ignoring letter case and spacing."""
    first = rows["sample_id"].groupby(rows[TEXT].map(fold)).transform("first")
    pairs = pd.DataFrame({"sample_id": first, "other_id": rows["sample_id"]})
    return pairs[first != rows["sample_id"]].assign(kind="exact", similarity=1.0)
