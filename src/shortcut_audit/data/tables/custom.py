"""The table that a user's own reader returns."""

import hashlib
from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.data.tables.lines import as_text


def custom_table(reader: str, root: Path) -> pd.DataFrame:
    """Returns the reader's table as `read_metadata` would: cells as text, rows numbered from 2."""
    read = users_function(reader)
    try:
        table = read(root.absolute())
    except Exception as error:  # It is the user's code.
        raise AuditError(
            f"The reader {reader} failed with {error!r}. It takes dataset.root as a Path, and "
            "returns a pandas DataFrame."
        ) from error
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise AuditError(f"The reader {reader} must return a DataFrame with a row for each image.")
    table = table.reset_index(drop=not any(table.index.names)).astype(object)
    cells = table.where(table.notna(), None).map(lambda cell: _text(cell).strip())
    cells.index += 2
    return cells.astype("str").rename(columns=lambda name: str(name).strip())


def table_digest(reader: str, root: Path) -> str:
    """We cannot know which files or databases a reader opens, so what it returns is watched."""
    return hashlib.sha256(custom_table(reader, root).to_csv().encode()).hexdigest()


def _text(cell: object) -> str:
    return as_text(cell.tolist() if hasattr(cell, "tolist") else cell)
