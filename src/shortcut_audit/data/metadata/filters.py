"""Which rows a study's filters leave out, and why."""

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.text import value_key
from shortcut_audit.core.wording import count
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.doubts import unmatched
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.metadata.labels import absent_among
from shortcut_audit.data.tables.columns import each_value
from shortcut_audit.data.tables.numbers import numbers


def filtered_out(
    cells: pd.Series, rule: Filter, separator: str | None, decimal: str | None, is_private: bool
) -> pd.Series:
    """The reason for each row that fails. A cell with several labels matches by any of them.

    A reason reaches the report, which shows no value of a column that `is_private`.
    """
    name, tests = rule.column or rule.attribute, {}
    if rule.keep:
        is_kept = _holds(cells, rule.keep, separator)
        tests[f"{name} is not {_either(rule.keep, is_private)}"] = ~is_kept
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


def filter_doubt(
    cells: pd.Series, rule: Filter, separator: str | None, is_private: bool
) -> Finding | None:
    """Says which of a filter's values no row has. A list of identifiers may have some to spare."""
    distinct, named = cells.dropna().unique().tolist(), [*(rule.keep or []), *(rule.drop or [])]
    present = sorted({item for cell in distinct for item in items_of(cell, separator)})
    absent, setting = absent_among(named, present), f"The filter on {rule.column or rule.attribute}"
    if not absent or (is_private and len(absent) < len(named)):
        return None
    return unmatched(setting, [] if is_private else absent, present)


def _holds(cells: pd.Series, values: list[str], separator: str | None) -> pd.Series:
    wanted = set(map(value_key, values))

    def holds(cell: str) -> bool:
        return not wanted.isdisjoint(map(value_key, items_of(cell, separator) or [""]))

    return each_value(cells, holds, "bool")


def _either(values: list[str], is_private: bool) -> str:
    if is_private and any(values):
        return f"among the {count(len(values), 'listed value')}"
    return " or ".join(value or "blank" for value in values)
