"""Tells apart the folder, the model and the table that `init` is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcut_audit.core.errors import AuditError, listing

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet", ".jsonl"}


@dataclass(frozen=True)
class Given:
    folder: Path | None = None
    model: Path | None = None
    predictions: Path | None = None
    table: Path | None = None
    arch: str | None = None
    factory: str | None = None

    @classmethod
    def of(
        cls,
        paths: Sequence[Path],
        model: Path | None,
        predictions: Path | None,
        table: Path | None,
        arch: str | None,
        factory: str | None,
    ) -> "Given":
        kinds = {"folder": [], "model": [model], "predictions": [predictions]}
        for path in filter(None, [*paths, model, predictions]):
            if not path.exists():
                raise AuditError(f"{path} is not a folder or a file. Check its path.")
        for path in paths:
            kinds[_kind_of(path)].append(path)
        found = {kind: [p.absolute() for p in listed if p] for kind, listed in kinds.items()}
        for kind, named in found.items():
            if len(named) > 1:
                raise AuditError(
                    f"{listing(map(str, named))} are each taken for the {kind}. Name one."
                )
        if not (found["folder"] or found["predictions"]):
            raise AuditError("Name the folder that holds the images, or a table of predictions.")
        if found["predictions"] and (found["model"] or factory):
            raise AuditError("Name a model or its predictions. Add the other to the draft by hand.")
        if arch and not found["model"]:
            raise AuditError("--arch describes a checkpoint. Name its file too.")
        table = table.absolute() if table and table.exists() else table
        folder, model, predictions = (next(iter(named), None) for named in found.values())
        return cls(folder, model, predictions, table, arch, factory)


def _kind_of(path: Path) -> str:
    if path.is_dir():
        is_model = (path / "config.json").is_file() and any(path.glob("*model*.*"))
        return "model" if is_model else "folder"
    return "predictions" if TABLE_SUFFIXES & set(map(str.lower, path.suffixes)) else "model"
