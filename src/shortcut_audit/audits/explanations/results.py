"""The outputs of the audit's steps, and one subject's part of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.audit import ClassifierKey, Plan, SamplerRun
from shortcut_audit.core.storage import Stored
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.wording import where

# A summary's row is pooled over those of these keys that it lacks.
LEVELS = ("pairs", "source", "target", "oracle")


@dataclass(frozen=True)
class Scores(Stored):
    summary: pd.DataFrame
    explanations: pd.DataFrame
    # Each row of `map_keys` names the run and the target of a map.
    maps: NDArray[np.float32]
    map_keys: pd.DataFrame


@dataclass(frozen=True)
class Results(Scores):
    cases: pd.DataFrame
    originals: NDArray[np.uint8]
    generated: Mapping[str, NDArray[np.uint8]]


@dataclass(frozen=True)
class SubjectResults:
    results: Results
    plan: Plan
    key: ClassifierKey

    @property
    def name(self) -> str:
        if any(subject.inject_p for subject in self.plan.subjects):
            return f"{self.key.model} ({self.key.inject_p:g}% marked)"
        return self.key.model

    @property
    def runs(self) -> list[SamplerRun]:
        return self.plan.runs_of(self.key)

    @property
    def main_run(self) -> SamplerRun:
        """This is the run that the study asks for, which gets the verdict."""
        return self.runs[0]

    @property
    def untrained(self) -> SamplerRun:
        return self.main_run._replace(subject=self.key.control)

    def rows(self, table: pd.DataFrame, run: SamplerRun | None) -> pd.DataFrame:
        """Selects a run's rows of a table, or without a run the rows about the original images."""
        rows = where(table, **run_keys(self.key, run))
        return rows if run else rows[rows["method"].isna()]

    def estimates(self, run: SamplerRun | None, *by: str) -> pd.DataFrame:
        """Returns the estimates that are pooled over all levels but `by`, indexed by metric."""
        rows = self.rows(self.results.summary, run)
        for level in LEVELS:
            rows = rows[rows[level].notna() == (level in by)]
        return rows.set_index("metric")


def run_keys(subject: ClassifierKey, run: SamplerRun | None) -> Row:
    keys: Row = {"model": subject.model, "inject_p": subject.inject_p}
    if run:
        switches = run.switches._asdict() if run.subject else {"masked": run.switches.masked}
        keys |= {"method": run.method, **switches}
    return keys
