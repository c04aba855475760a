"""Identifiers of patients or lesions. A patient with two identifiers leaks across the splits."""

import logging

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.metadata.cells import one_spelling
from shortcut_audit.data.tables.columns import places
from shortcut_audit.data.tables.numbers import NO_VALUE

log = logging.getLogger(__name__)


def group_ids(cells: pd.Series) -> pd.Series:
    if len(rounded := cells[cells.str.fullmatch(r"\d(?:[.,]\d+)?[Ee]\+\d+")]):
        raise AuditError(
            f"{places(rounded)}: a spreadsheet has rounded this identifier, so different "
            "groups may look alike. Export the column again, as text."
        )
    distinct = cells[cells != ""].drop_duplicates()
    numbers = distinct[distinct.str.isdigit()]
    bare = numbers.str.lstrip("0").sort_values(kind="stable")
    blank, words = cells[cells == ""], distinct[distinct.str.lower().isin(NO_VALUE)]
    padded = numbers[bare.index[bare.duplicated(keep=False)]]
    for suspect_cells, warning in (
        (blank, "each is a group of its own. If it belongs to the row above, fill it in"),
        (words, "taken for the name of one group. If the group is unknown, empty the cell"),
        (padded, "taken for different groups, though only leading zeros differ"),
    ):
        if len(suspect_cells):
            log.warning("%s: %s.", places(suspect_cells, 4), warning)
    return one_spelling(cells)
