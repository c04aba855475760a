"""Which rows a study's filters leave out, and why."""

import logging

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import value_key
from shortcut_audit.core.wording import count
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.tables.columns import each_value
from shortcut_audit.data.tables.numbers import numbers

MAX_PUBLIC_VALUES = 30
log = logging.getLogger(__name__)


def filtered_out(
    cells: pd.Series, rule: Filter, separator: str | None, decimal: str | None, is_private: bool
) -> pd.Series:
    """The reason for each row that fails. A cell with several labels matches by any of them."""
    name, tests = rule.column or rule.attribute, {}
    # A reason reaches the report, which shows no identifier.
    is_private = is_private or (not separator and cells.nunique() > MAX_PUBLIC_VALUES)
    if rule.keep:
        tests[f"{name} is not {_either(rule.keep, is_private)}"] = ~_holds(
            cells, rule.keep, separator
        )
    if rule.drop:
        tests[f"{name} is {_either(rule.drop, is_private)}"] = _holds(cells, rule.drop, separator)
    if rule.min is not None or rule.max is not None:
        values = numbers(cells, decimal)
        tests[f"{name} is blank"] = values.isna()
        if rule.min is not None:
            tests[f"{name} is below {rule.min:g}"] = values < rule.min
        if rule.max is not None:
            tests[f"{name} is above {rule.max:g}"] = values > rule.max
    reasons = pd.Series(index=cells.index, dtype="str")
    for reason, failed in tests.items():
        reasons = reasons.mask(failed & reasons.isna(), rule.reason or reason)
    if len(cells) and reasons.notna().all():
        values = sorted(cells.fillna("").unique())
        raise AuditError(
            f"The filter on {name!r} leaves no row.{suggestion((rule.keep or [''])[0], values)} "
            f"The values are {listing(values)}."
        )
    return reasons


def warn_of_typos(cells: pd.Series, rule: Filter, separator: str | None) -> None:
    """A value that no row has is harmless, unless it is a misspelling of a value that rows have."""
    cells_present = cells.dropna().unique().tolist()
    present = sorted({item for cell in cells_present for item in items_of(cell, separator)})
    known = {"", *map(value_key, present)}
    if absent := [v for v in [*(rule.keep or []), *(rule.drop or [])] if value_key(v) not in known]:
        name = rule.column or rule.attribute
        log.warning(
            "No row has %s = %s.%s", name, listing(absent, 5), suggestion(absent[0], present)
        )


def _holds(cells: pd.Series, values: list[str], separator: str | None) -> pd.Series:
    wanted = set(map(value_key, values))

    def holds(cell: str) -> bool:
        return not wanted.isdisjoint(map(value_key, items_of(cell, separator) or [""]))

    return each_value(cells, holds, "bool")


def _either(values: list[str], is_private: bool) -> str:
    if is_private and any(values):
        return f"among the {count(len(values), 'listed value')}"
    return " or ".join(value or "blank" for value in values)
