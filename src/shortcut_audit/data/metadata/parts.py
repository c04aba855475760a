"""Combines several datasets into one, in which each is a domain."""

import logging
import posixpath
from collections.abc import Mapping
from itertools import combinations

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.dataset import DOMAIN, Part
from shortcut_audit.data.metadata.cells import one_spelling
from shortcut_audit.data.metadata.rows import view_columns
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.data.tables.columns import each_value
from shortcut_audit.data.units import unit_columns

MAX_COMPARED_VALUES = 10
log = logging.getLogger(__name__)


def placed(rows: pd.DataFrame, part: Part) -> pd.DataFrame:
    """Makes a part's paths and ids unique across parts: two hospitals may both have patient 1."""
    root = part.root.as_posix() if part.root else "."

    def from_root(path: str) -> str:
        return path and posixpath.normpath(posixpath.join(root, path))

    return rows.rename(columns={DOMAIN: f"sub{DOMAIN}"}).assign(
        **{name: each_value(rows[name], from_root) for name in view_columns(rows)},
        group_id=f"{part.name}/" + rows["group_id"],
        _row=rows["_row"] + f" of {part.name}",
        **{DOMAIN: part.name},
        **{name: f"{part.name}/" + rows[name] for name in unit_columns(rows)},
    )


def joined_parts(
    frames: Mapping[str, pd.DataFrame], classes: Mapping[str, list[str]], order: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Returns all rows, and the classes.

    The classes are in `order`, or else ordered as in the part that has the most.
    """
    names = order or max(classes.values(), key=len)
    spelling = {value_key(name): name for name in names}
    for part, part_classes in classes.items():
        if unknown := [name for name in part_classes if value_key(name) not in spelling]:
            raise AuditError(
                f"Part {part} has the classes {listing(unknown)}, where the study has "
                f"{listing(names)}. Map the part's labels to the study's with its own `classes`."
            )
    rows = pd.concat(frames.values(), ignore_index=True)
    rows["class_name"] = each_value(rows["class_name"], lambda name: spelling.get(value_key(name)))
    has_image = rows["reason"].isna() & (rows["path"] != "")
    paths = rows.loc[has_image, ["path", DOMAIN]].drop_duplicates()
    if len(shared := paths[paths["path"].duplicated()]):
        raise AuditError(
            f"The image {shared['path'].iloc[0]!r} is in two parts ({len(shared):,} are). "
            "Keep the parts apart with filters."
        )
    for name in attribute_names(rows):
        rows[name] = one_spelling(rows[name])
        if name != DOMAIN:
            _warn_if_unlike(rows, name)
    return rows, names


def _warn_if_unlike(rows: pd.DataFrame, name: str) -> None:
    values = rows.dropna(subset=name).groupby(DOMAIN, sort=False)[name].unique().map(set)
    for (part, part_values), (other, other_values) in combinations(values.items(), 2):
        are_few = 1 < min(len(part_values), len(other_values)) <= MAX_COMPARED_VALUES
        if are_few and part_values.isdisjoint(other_values):
            log.warning(
                f"The attribute {name} is {listing(sorted(part_values), 5)} in {part}, and "
                f"{listing(sorted(other_values), 5)} in {other}. If they mean the same, add a map."
            )
            return
