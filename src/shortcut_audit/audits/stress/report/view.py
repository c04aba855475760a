"""What the report calls the rows of the stress test's tables."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.core.wording import where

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
