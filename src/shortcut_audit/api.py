"""The public Python surface. Everything else in the package may change between releases."""

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.tables import read_table
from shortcut_audit.models.classifier import load_classifier
from shortcut_audit.study.loading import load_study

__all__ = ["AuditError", "load_classifier", "load_study", "read_table"]
