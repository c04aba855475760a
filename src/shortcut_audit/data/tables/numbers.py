"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold
from shortcut_audit.data.tables.columns import each_value, places

NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "unknown", "-", "?"})
PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
# In a number such as 1,234, the mark may group thousands or start the decimals.
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
YEARS_IN = {"y": 1, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}


def numbers(cells: pd.Series, decimal: str | None = None) -> pd.Series:
    """Parses the cells, with NaN where one has no value. A DICOM age such as 058Y becomes years."""
    texts = each_value(cells, _compact)
    values = [text for text in texts.unique().tolist() if text not in NO_VALUE]
    marks = [decimal] if decimal else _decimal_marks(values)
    if len(marks) != 1:
        unclear = [v for v in values if AMBIGUOUS_NUMBER.fullmatch(v) and ("," in v or marks)]
        if unclear:
            raise AuditError(
                f"{places(cells[texts.isin(unclear)])}: thousands or decimals? "
                "Set dataset.decimal to '.' or ','."
            )
    parsed = each_value(texts, lambda text: _number(text, marks or ["."]), "float64")
    if (wrong := parsed.isna() & ~texts.isin(NO_VALUE)).any():
        raise AuditError(
            f"{places(cells[wrong])}: not a number. Correct the cell, or replace its value with "
            "an attribute's `map`."
        )
    return parsed


def with_decimal_points(cells: pd.Series, decimal: str | None = None) -> pd.Series:
    """Respells a column of numbers with decimal points. Any other column stays as it is."""
    values = [value for value in cells.unique().tolist() if fold(value) not in NO_VALUE]
    if decimal and not any(math.isnan(_number(value, [decimal])) for value in values):
        # Once the mark is stated, the other one groups thousands.
        return cells.str.replace("," if decimal == "." else ".", "").str.replace(",", ".")
    if decimal or not all(re.fullmatch(r"[+-]?\d+(,\d+)?", value) for value in values):
        return cells
    return cells.str.replace(",", ".") if _decimal_marks(values) == [","] else cells


def _compact(cell: str) -> str:
    text = fold(cell).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"(?<=\d)[ '\u2019](?=\d{3}\b)", "", text)


def _decimal_marks(values: list[str]) -> list[str]:
    """Lists the decimal marks without which some value cannot be read."""
    clear = [value for value in values if "." in value or "," in value]
    return [
        mark
        for mark, other in (".,", ",.")
        if any(
            math.isnan(_number(v, [other])) and not math.isnan(_number(v, [mark])) for v in clear
        )
    ]


def _number(text: str, marks: list[str]) -> float:
    if age := re.fullmatch(r"(\d{1,3})([ymwd])", text):
        return int(age[1]) * YEARS_IN[age[2]]
    for mark in marks:
        other = "," if mark == "." else "."
        grouped = re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?", text)
        plain = text.replace(other, "") if grouped else text
        if other not in plain and PLAIN.fullmatch(plain := plain.replace(mark, ".")):
            return float(plain)
    return math.nan
