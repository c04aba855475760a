"""The attributes that a repair balances: those that the study names, or discovery's suspects."""

from collections.abc import Collection, Sequence

import pandas as pd

from shortcut_audit.audits.repair.cells import Cells, major
from shortcut_audit.audits.repair.parts import Parts
from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.discovered import rank_in
from shortcut_audit.data.levels import levels_of
from shortcut_audit.data.samples import attribute, class_names


def named_levels(
    parts: Parts, names: Sequence[str], categorical: Collection[str]
) -> dict[str, pd.Categorical]:
    """The samples have a column for each of the model's candidates."""
    samples, levels = parts.samples, {}
    for name in names:
        if rank_in(name) and name not in samples:
            raise AuditError(
                f"Discovery found no candidate {name} in this model. Take the names in "
                "repair.attributes from discovery/candidates.parquet."
            )
        values = attribute(samples, name).where(samples["split"] != "unused")
        levels[name] = major(levels_of(values, samples["group_id"], name in categorical))
    return levels


def suspected_levels(
    parts: Parts, candidates: pd.DataFrame
) -> tuple[dict[str, pd.Categorical], list[str]]:
    """Also says why any suspect is left out. Such a one must not stop the whole study."""
    suspects = candidates[candidates["is_suspect"]]
    names = suspects["candidate"][~suspects["overlaps"].isin(suspects["candidate"])].tolist()
    levels, left_out, classes = named_levels(parts, names, []), [], class_names(parts.samples)
    for name in names:
        cells = (
            Cells.of(rows, classes, {name: levels[name]}) for rows in (parts.pool, parts.judged)
        )
        if problems := [problem for own in cells for problem in own.problems("take part", 0)]:
            left_out.append(problems[0])
            del levels[name]
    return levels, left_out
