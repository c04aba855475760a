"""The public Python surface. Everything else in the package may change between releases."""

from pathlib import Path
from typing import TYPE_CHECKING

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.home import SNAKEFILE
from shortcut_audit.core.tables import read_table
from shortcut_audit.study.loading import load_study

if TYPE_CHECKING:
    from shortcut_audit.models.classifier import Classifier

__all__ = ["SNAKEFILE", "AuditError", "load_classifier", "load_study", "read_table"]


def load_classifier(path: Path | str) -> "Classifier":
    """A checkpoint of the pipeline, on the CPU and ready to predict."""
    from shortcut_audit.models import classifier  # A Snakefile must not wait for torch.

    return classifier.load_classifier(path)
