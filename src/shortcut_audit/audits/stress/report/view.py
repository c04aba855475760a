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
TEST_LABELS = {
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
    name = TEST_LABELS.get(row["test"], row["test"])
    return f"{name} ({', '.join(notes)})" if notes else name


def main_tests(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yields the label and rows of all but the classical tests.

    A target without labels has no score, and is left out.
    """
    for test in TEST_LABELS:
        for _, test_rows in where(rows, test=test).groupby("generator", dropna=False, sort=False):
            if test_rows["n"].any():
                yield label_of(test_rows.iloc[0]), test_rows
