"""A format says how a publisher's layout maps onto the generic table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold
from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.config.columns import Attribute, Columns, Filter
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.metadata.labels import ANY_OTHER
from shortcut_audit.data.metadata.paths import FIELD
from shortcut_audit.data.metadata.supplied import stacked_files
from shortcut_audit.data.metadata.tasks import CODES
from shortcut_audit.data.tables.columns import column, has_column, keys_of, places
from shortcut_audit.data.tables.custom import custom_table
from shortcut_audit.data.tables.joins import names_of

FLAGGED, NONE_FLAGGED = "one-hot label", "none of the columns"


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
        if not (origin.tables or self.tables or origin.reader):
            raise AuditError("Set dataset.metadata to the table's path within dataset.root.")
        named = [
            *FIELD.findall(origin.path_template or ""),
            *origin.columns.model_dump().values(),
            *_flag_columns(origin),
            *([] if origin.columns.label else origin.tasks.values()),
            *(attribute.column for attribute in origin.attributes.values()),
        ]
        needed = self.signature or list(filter(None, named))
        if origin.reader:
            table = custom_table(origin.reader, folder.root)
        elif len(origin.tables) > 1:
            table = stacked_files({own: folder.table(own, needed=needed) for own in origin.tables})
        else:
            table = folder.table(*origin.tables or self.tables, needed=needed)
        if any(has_column(table, name) for name in _flag_columns(origin)):
            table = table.assign(**{FLAGGED: _flagged(table, _flag_columns(origin))})
        return self.prepare(table, folder) if self.prepare else table

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        """Defaults that only the table can give."""
        if FLAGGED not in table:
            return origin
        columns = origin.columns.model_copy(update={"label": FLAGGED})
        return origin.model_copy(update={"columns": columns})


def _flag_columns(origin: Origin) -> list[str]:
    """Without a column of labels, the classes name columns."""
    classes = {} if origin.columns.label else origin.classes or {}
    return [name for names in classes.values() for name in names if name != ANY_OTHER]


def _flagged(table: pd.DataFrame, names: list[str]) -> pd.Series:
    """A row with a blank and no 1 has no label. One with 0 alone is of some other class."""
    keys = pd.DataFrame({name: keys_of(column(table, name)) for name in names})
    for name in names:
        if len(odd := column(table, name)[~keys[name].isin([*CODES, ""])]):
            raise AuditError(
                f"{places(odd)}: a class's column holds 1 or 0. If it holds the labels themselves, "
                "name it as dataset.columns.label."
            )
    flags = keys.apply(lambda own: own.map(CODES))
    unflagged = flags.notna().all(axis=1).map({True: NONE_FLAGGED, False: ""})
    return names_of(flags == 1).mask(~(flags == 1).any(axis=1), unflagged)
