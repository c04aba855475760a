"""A format says how a publisher's layout maps onto the generic table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.folder import Folder
from shortcut_audit.study.dataset import Columns, Source


@dataclass(frozen=True)
class Format:
    """Defaults for a study's `dataset`; whatever the study sets wins."""

    tables: tuple[str, ...] = ()
    path_template: str | None = None
    label: str | None = None
    group: str | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    classes: dict[str, list[str]] | None = None
    label_separator: str | None = None
    # Smooths the publisher's quirks, joins further tables and derives columns.
    prepare: Callable[[pd.DataFrame, Folder], pd.DataFrame] | None = None

    def complete(self, source: Source) -> Source:
        path, label = source.columns.path, source.columns.label
        template = source.path_template or (f"{{{path}}}" if path else self.path_template)
        # The default classes and separator describe the default label column only.
        own_label = label in (None, self.label)
        defaults = {
            "path_template": template,
            "columns": Columns(label=label or self.label, group=source.columns.group or self.group),
            "attributes": {**self.attributes, **source.attributes},
            "classes": source.classes or (self.classes if own_label else None),
            "label_separator": source.label_separator
            or (self.label_separator if own_label else None),
        }
        return source.model_copy(update=defaults)

    def read(self, folder: Folder, source: Source, needed: Collection[str]) -> pd.DataFrame:
        names = [source.metadata] if source.metadata else self.tables
        if not names:
            raise AuditError("Set dataset.metadata to the table's path within dataset.root.")
        table = folder.table(*names, needed=needed)
        return self.prepare(table, folder) if self.prepare else table
