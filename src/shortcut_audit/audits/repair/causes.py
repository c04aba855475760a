"""Decides what a repair removes: what was named, or else what the audit has found."""

import re
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from shortcut_audit.audits.mendable import causes_of, first_to_remove
from shortcut_audit.audits.repair.config import Plan
from shortcut_audit.audits.repaired import BACKGROUND, PERTURBATION
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.findings import findings_table
from shortcut_audit.core.predictions import custom_name, marked_name
from shortcut_audit.core.settings import validated
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.wording import where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import ACQUISITION, candidate_name, is_candidate
from shortcut_audit.edits.config import Perturbations, Spread, name_of, perturbation_in, side_of

# Each further perturbation costs edited images, and mostly repeats a stronger one.
MOST_PERTURBATIONS = 4
# Below this `p_label`, the labels do not explain a candidate, so it is no sign of the disease.
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Audited:
    """What the audit has found in the old model, as far as the repair asks for it."""

    findings: pd.DataFrame = field(default_factory=partial(findings_table, ()))
    # The review's estimates.
    summary: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None


@dataclass(frozen=True)
class Causes:
    """What one task is to be freed from."""

    names: list[str]
    # Recorded attributes, and what stands for one: the looks and discovery's candidates.
    recorded: list[str]
    inferred: list[str]
    # The markers, edits and perturbations under the names of their tests, and the background.
    tests: list[str]

    @classmethod
    def of(
        cls, names: list[str], cohort: Cohort, task: Task, audited: Audited, plan: Plan
    ) -> "Causes":
        recorded, inferred, tests = [], [], list[str]()
        edits = {name: custom_name(name) for name in plan.edits}
        edits |= {marker.name: marked_name(marker.name) for marker in plan.markers}
        for name in names:
            if name in cohort.attributes and name not in plan.settings.markers:
                recorded.append(name)
            elif is_candidate(name) or name == ACQUISITION:
                inferred.append(name)
            elif name == PERTURBATION:
                tests += _harmful_perturbations(audited, task, plan)
            elif perturbation := perturbation_in(name):
                validated(Perturbations, dict([perturbation]), f"A repair cannot remove {name!r}:")
                tests.append(name_of(*perturbation))
            elif name in edits or name == BACKGROUND:
                tests.append(edits.get(name, name))
            else:
                known = [*cohort.attributes, *edits, ACQUISITION, BACKGROUND, PERTURBATION]
                raise AuditError(
                    f"A repair cannot remove {name!r}.{suggestion(name, known)} Name any of "
                    f"{listing(known)}, or a candidate of discovery. A column has to be among the "
                    "`attributes`, and a table of scores can be freed from nothing else."
                )
        return cls(names, recorded, inferred, list(dict.fromkeys(tests)))


def found_causes(audited: Audited, task: Task, plan: Plan) -> list[str]:
    causes = causes_of(_of_task(audited.findings, task)).tolist()
    if audited.candidates is not None:
        suspects = _of_task(audited.candidates, task).query("is_suspect")
        suspects = suspects[~suspects["overlaps"].isin([*suspects["candidate"], *causes])]
        suspects = suspects[suspects["low"] > plan.limits.reliance]
        # Beside a shortcut, discovery finds mixtures of it with the disease. Those must stay.
        is_taken = suspects["p_label"] < SIGNIFICANCE_LEVEL
        is_taken.iloc[:1] |= set(causes) <= {PERTURBATION}
        causes += suspects["mirrors"].fillna(suspects["candidate"])[is_taken].tolist()
    signs = list(map(candidate_name, plan.disease))
    return first_to_remove([name for name in causes if name not in signs])


def _harmful_perturbations(audited: Audited, task: Task, plan: Plan) -> list[str]:
    """Lists the judged perturbations that move most decisions, one for each direction of a kind."""
    assert audited.summary is not None
    rows = _of_task(audited.summary, task)
    edges = where(rows, metric="real_strength").set_index("test")["value"].items()
    spread = Spread(edges={side: (re.split("[<>]", side)[0], edge) for side, edge in edges})
    rows = rows[rows["metric"].isin(["rate_change", "flipped", "auc_change"])]
    sizes = rows["value"].abs().groupby(rows["test"]).max().sort_values(ascending=False)
    # An edit that was stopped early may look harmful by chance, so it comes last.
    counts = rows.groupby("test")["n"].max()[sizes.index[sizes >= plan.limits.perturbation]]
    worst: dict[str, str] = {}
    for test in counts.sort_values(ascending=False, kind="stable").index:
        if (perturbation := perturbation_in(test)) and not spread.excludes(test):
            worst.setdefault(side_of(*perturbation), test)
    return list(worst.values())[:MOST_PERTURBATIONS]


def _of_task(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    return where(table, task=task.name) if task.name else table
