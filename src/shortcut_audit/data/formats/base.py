"""A format says how a publisher's layout maps onto the generic table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.metadata.paths import FIELD
from shortcut_audit.data.tables.columns import has_column
from shortcut_audit.study.anatomy import Anatomy
from shortcut_audit.study.columns import Attribute, Columns, Filter
from shortcut_audit.study.dataset import Origin


@dataclass(frozen=True)
class Format:
    """Defaults for a study's `dataset`; whatever the study sets wins."""

    tables: tuple[str, ...] = ()
    # Columns by which the main table, and its header, are recognised.
    signature: tuple[str, ...] = ()
    path_template: str | None = None
    text: str | None = None
    label: str | None = None
    # The `classes`, `label_separator` and `blank` that go with that label column.
    labelling: dict[str, Any] = field(default_factory=dict)
    group: str | None = None
    # An attribute whose column a copy of the dataset lacks is left out.
    attributes: dict[str, str] = field(default_factory=dict)
    filters: tuple[Filter, ...] = ()
    # Used where a copy of the dataset has it.
    anatomy: Anatomy = field(default_factory=Anatomy)
    # Smooths the publisher's quirks, joins further tables and derives columns.
    prepare: Callable[[pd.DataFrame, Folder], pd.DataFrame] | None = None
    # The images are inside other files, where `read` has found them.
    packed: bool = False

    def is_in(self, folder: Folder) -> bool:
        table = folder.optional_table(*self.tables, needed=self.signature)
        return table is not None and all(has_column(table, name) for name in self.signature)

    def complete(self, given: Origin) -> Origin:
        path, label = given.columns.path, given.columns.label or self.label
        labelling = self.labelling if fold(label or "") == fold(self.label or "") else {}
        attributes = dict.fromkeys(self.attributes, Attribute()) | given.attributes
        replaced = {fold(rule.column) for rule in given.filters if rule.column}
        filters = [rule for rule in self.filters if fold(str(rule.column)) not in replaced]
        group, text = given.columns.group or self.group, given.columns.text or self.text
        defaults = {
            "path_template": given.path_template or (f"{{{path}}}" if path else self.path_template),
            "columns": Columns(label=label, group=group, split=given.columns.split, text=text),
            "attributes": {
                name: own.model_copy(
                    update={"column": own.column or self.attributes.get(name, name)}
                )
                for name, own in attributes.items()
            },
            "filters": [*filters, *given.filters],
            **{key: getattr(given, key) or value for key, value in labelling.items()},
        }
        return given.model_copy(update=defaults)

    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        names = [origin.metadata] if origin.metadata else self.tables
        if not names:
            raise AuditError("Set dataset.metadata to the table's path within dataset.root.")
        named = [
            *FIELD.findall(origin.path_template or ""),
            *origin.columns.model_dump().values(),
            *([] if origin.columns.label else origin.tasks.values()),
            *(attribute.column for attribute in origin.attributes.values()),
        ]
        table = folder.table(*names, needed=self.signature or list(filter(None, named)))
        return self.prepare(table, folder) if self.prepare else table

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        """Defaults that only the table can give."""
        return origin
