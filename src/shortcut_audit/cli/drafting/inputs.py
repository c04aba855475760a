"""What `init` is given: a folder, a model or its predictions, and the answers to its questions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables import TABLE_SUFFIXES

# A part of a study, as it is written into the file.
Section = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    folder: Path | None = None
    """The folder of images."""
    model: Path | None = None
    """The model's file, or its Hugging Face folder."""
    arch: str | None = None
    """A checkpoint's timm or torchvision architecture, if it is not recognised."""
    factory: str | None = None
    """Your function that builds a checkpoint's network, as in nets.py:build."""
    predictions: Path | None = None
    """The table of predictions."""
    table: Path | None = None
    """The metadata table, if it is not found. With `none`, the folders are the classes."""
    path_column: str | None = None
    """The table's column that names the images."""
    label: str | None = None
    """The table's column of true labels."""
    scores: list[str] | None = None
    """The predictions' column for the second of two classes, or one for each class."""

    def with_paths(self, paths: Sequence[Path]) -> "Inputs":
        """Takes each path for the folder, the model or the predictions, and checks the whole."""
        found: Section = {}
        for path, kind in [
            *((getattr(self, kind), kind) for kind in ("folder", "model", "predictions")),
            *((path, _kind_of(path)) for path in paths),
        ]:
            if path and not path.exists():
                raise AuditError(f"{path} is not a folder or a file. Check its path.")
            if path and found.setdefault(kind, path.absolute()) != path.absolute():
                raise AuditError(f"{found[kind]} and {path} are taken for the {kind}. Name one.")
        if not found.keys() & {"folder", "predictions"}:
            raise AuditError("Name the folder that holds the images, or a table of predictions.")
        if "predictions" in found and ("model" in found or self.factory):
            raise AuditError("Name a model or its predictions. Add the other to the draft by hand.")
        if self.arch and "model" not in found:
            raise AuditError("--arch describes a checkpoint. Name its file too.")
        table = self.table.absolute() if self.table and self.table.exists() else self.table
        return replace(self, table=table, **found)


def _kind_of(path: Path) -> str:
    if path.is_dir():
        is_model = (path / "config.json").is_file() and any(path.glob("*model*.*"))
        return "model" if is_model else "folder"
    return "predictions" if TABLE_SUFFIXES & set(map(str.lower, path.suffixes)) else "model"
