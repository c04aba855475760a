"""The outputs of the audit's steps, and a view of one subject's part of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.runs import ClassifierKey, Plan, Run
from shortcut_audit.audits.explanations.scores import run_keys
from shortcut_audit.core.wording import where

LEVELS = ("pairs", "source", "target", "oracle")


@dataclass(frozen=True)
class Results:
    tables: Mapping[str, pd.DataFrame]
    originals: NDArray[np.uint8]
    maps: NDArray[np.float32]
    generated: Mapping[str, NDArray[np.uint8]]

    def views(self, plan: Plan) -> list["View"]:
        return [View(self, plan, subject) for subject in plan.subjects]


@dataclass(frozen=True)
class View:
    results: Results
    plan: Plan
    subject: ClassifierKey

    @property
    def name(self) -> str:
        marked = any(subject.inject_p for subject in self.plan.subjects)
        return self.subject.model + f" ({self.subject.inject_p:g}% marked)" * marked

    @property
    def runs(self) -> list[Run]:
        """The subject's runs. The first is the run that the study asks for."""
        return self.plan.runs_of(self.subject)

    @property
    def untrained(self) -> Run:
        return next(run for run in self.runs if run.method == "untrained")

    def rows(self, table: str, run: Run | None) -> pd.DataFrame:
        """Selects a run's rows of a table, or without a run the rows about the original images."""
        rows = self.results.tables[table]
        keys = {"method": None} | run_keys(self.subject, run)
        for name, value in keys.items():
            rows = rows[rows[name].isna()] if value is None else where(rows, **{name: value})
        return rows

    def estimates(self, run: Run | None, *by: str) -> pd.DataFrame:
        """Returns the estimates that are pooled over all levels but `by`, indexed by metric."""
        rows = self.rows("summary", run)
        for level in LEVELS:
            rows = rows[rows[level].notna() == (level in by)]
        return rows.set_index("metric")


def label_of(run: Run) -> str:
    words = [run.method.capitalize()]
    if run.subject:
        words += ["cone" if run.cell.cone else "no cone", *["no x0"] * (not run.cell.x0_prediction)]
    return ", ".join(words + ["masked"] * run.cell.masked)
