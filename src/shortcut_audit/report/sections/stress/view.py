"""The stress test's tables, and what the report calls their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where
from shortcut_audit.study.shifts import Shift

SCORES = {
    "auc": "AUC",
    "tpr_at_fpr": "TPR at the fixed FPR",
    "tpr": "TPR, frozen threshold",
    "fpr": "FPR, frozen threshold",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "calibration_error": "Calibration error",
}
PLOTTED = {score: SCORES[score] for score in ("auc", "tpr", "fpr", "accuracy")}
TESTS = {
    "source": "Source",
    "counterfactual": "Forecast",
    "null_edit": "Null edit",
    "confidence": "From confidence",
    "real": "Real target",
    "no_change": "No change",
}
CHANGE = "+z.3f"


@dataclass(frozen=True)
class Tables:
    """Each is named as its file."""

    summary: pd.DataFrame
    agreement: pd.DataFrame
    checks: pd.DataFrame
    artefacts: pd.DataFrame
    prevalence: pd.DataFrame
    flips: pd.DataFrame
    realism: pd.DataFrame
    components: pd.DataFrame

    @classmethod
    def read(cls, files: Sequence[Path]) -> "Tables":
        """Joins the shifts' files."""
        return cls(
            *(
                pd.concat((read_table(f) for f in files if f.stem == own.name), ignore_index=True)
                for own in fields(cls)
            )
        )

    def of(self, shift: Shift) -> "Tables":
        return Tables(*(where(getattr(self, own.name), shift=shift.key) for own in fields(self)))


def label_of(row: pd.Series) -> str:
    notes = [row["generator"]] * pd.notna(row["generator"])
    notes += ["unreliable"] * pd.notna(row.get("unreliable"))
    name = TESTS.get(row["test"], row["test"])
    return f"{name} ({', '.join(notes)})" if notes else name


def main_tests(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """All but the classical ones, each with its label. A target without labels has no score."""
    for test in TESTS:
        for _, own in where(rows, test=test).groupby("generator", dropna=False, sort=False):
            if own["n"].any():
                yield label_of(own.iloc[0]), own
