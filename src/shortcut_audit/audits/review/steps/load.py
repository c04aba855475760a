"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.counterfactuals import Fold
from shortcut_audit.audits.review.results import Results
from shortcut_audit.core.folders import Frames, arrays_in, predictions_in, tables_in
from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.tables import read_table


def load(audit: ReviewAudit, files: Sequence[Path]) -> Results:
    def named(name: str) -> dict[str, Path]:
        """The files of this name, keyed by the model or attribute whose folder they lie in."""
        return {file.parent.name: file for file in files if file.name == name}

    def tables(name: str) -> Frames:
        return {owner: read_table(file) for owner, file in named(f"{name}.parquet").items()}

    return Results(
        tables("summary")["review"],
        tables("checks")["review"],
        tables("findings"),
        tables("unexamined"),
        tables("curves"),
        {model: predictions_in(folder)[CLEAN] for model, folder in named("real").items()},
        tables("known"),
        {model: arrays_in(folder) for model, folder in named("examples").items()},
        {attribute: read_fold(folder) for attribute, folder in named("fold-0").items()},
    )


def read_fold(folder: Path) -> Fold:
    return Fold(tables_in(folder), arrays_in(folder), predictions_in(folder))
