"""A format says how a publisher's layout maps onto the generic table."""

from collections.abc import Callable, Mapping, Sequence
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
from shortcut_audit.data.metadata.tasks import BINARY_CODES
from shortcut_audit.data.tables.columns import column, has_column, keys_of, places
from shortcut_audit.data.tables.reading import custom_table

# The column that one-hot columns become, and its label for a row of only zeros.
ONE_HOT_LABEL = "one-hot label"
NO_COLUMN_SET = "none of the columns"


@dataclass(frozen=True)
class Format:
    """Defaults for a study's `dataset`; whatever the study sets wins."""

    tables: tuple[str, ...] = ()
    # Columns by which the main table, and its header, are recognised.
    signature: tuple[str, ...] = ()
    # Whether the main table's name is enough to recognise the format.
    known_by_name: bool = False
    path_template: str | None = None
    text: str | None = None
    label: str | None = None
    # The `classes`, `label_separator` and `blank` that go with that label column.
    labelling: dict[str, Any] = field(default_factory=dict)
    group: str | None = None
    # The columns of further roles, such as `split`, which are used where a copy has them.
    optional_roles: dict[str, str] = field(default_factory=dict)
    # An attribute whose column a copy of the dataset lacks is left out.
    attributes: dict[str, str] = field(default_factory=dict)
    filters: tuple[Filter, ...] = ()
    # The anatomy is used where a copy of the dataset has its files.
    anatomy: Anatomy = field(default_factory=Anatomy)
    # Smooths the publisher's quirks, joins further tables and derives columns.
    prepare: Callable[[pd.DataFrame, Folder], pd.DataFrame] | None = None
    # Whether the images are inside other files, where `read` has found them.
    packed: bool = False

    def is_in(self, folder: Folder) -> bool:
        if self.known_by_name:
            return folder.find(*self.tables) is not None
        table = folder.optional_table(*self.tables, needed=self.signature)
        return table is not None and all(has_column(table, name) for name in self.signature)

    def complete(self, origin: Origin) -> Origin:
        path, label = origin.columns.path, origin.columns.label or self.label
        labelling = self.labelling if fold(label or "") == fold(self.label or "") else {}
        attributes = dict.fromkeys(self.attributes, Attribute()) | origin.attributes
        replaced = {fold(rule.column) for rule in origin.filters if rule.column}
        filters = [rule for rule in self.filters if fold(str(rule.column)) not in replaced]
        group, text = origin.columns.group or self.group, origin.columns.text or self.text
        roles = {"path": None, "label": label, "group": group, "text": text}
        for name, attribute in attributes.items():
            source = attribute.column or self.attributes.get(name, name)
            attributes[name] = attribute.model_copy(update={"column": source})
        template = f"{{{path}}}" if path else self.path_template
        defaults = {
            "path_template": origin.path_template or template,
            "columns": origin.columns.model_copy(update=roles),
            "attributes": attributes,
            "filters": [*filters, *origin.filters],
            **{key: getattr(origin, key) or value for key, value in labelling.items()},
        }
        return origin.model_copy(update=defaults)

    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        if not (origin.tables or self.tables or origin.reader):
            raise AuditError("Set dataset.metadata to the table's path within dataset.root.")
        one_hot = _one_hot_columns(origin)
        configured_columns = [
            *FIELD.findall(origin.path_template or ""),
            *origin.columns.names,
            *one_hot,
            *([] if origin.columns.label else origin.tasks.values()),
            *(attribute.column for attribute in origin.attributes.values()),
        ]
        needed = self.signature or list(filter(None, configured_columns))
        if origin.reader:
            table = custom_table(origin.reader, folder.root)
        elif len(origin.tables) > 1:
            table = stacked_files({p: folder.table(p, needed=needed) for p in origin.tables})
        else:
            table = folder.table(*origin.tables or self.tables, needed=needed)
        if any(has_column(table, name) for name in one_hot):
            table = table.assign(**{ONE_HOT_LABEL: _labels_from_one_hot(table, one_hot)})
        return self.prepare(table, folder) if self.prepare else table

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        """Fills in the defaults that only the table can give."""
        roles = {"label": ONE_HOT_LABEL, **self.optional_roles}
        found = {role: name for role, name in roles.items() if name in table}
        columns = Columns(**found | origin.columns.model_dump(exclude_none=True))
        return origin.model_copy(update={"columns": columns})


def _one_hot_columns(origin: Origin) -> list[str]:
    """Without a column of labels, the classes name columns."""
    classes = {} if origin.columns.label else origin.classes or {}
    return [name for names in classes.values() for name in names if name != ANY_OTHER]


def _labels_from_one_hot(table: pd.DataFrame, names: list[str]) -> pd.Series:
    """A row with a blank and no 1 has no label. A row of only 0s is of some other class."""
    keys = pd.DataFrame({name: keys_of(column(table, name)) for name in names})
    for name in names:
        if len(invalid := column(table, name)[~keys[name].isin([*BINARY_CODES, ""])]):
            raise AuditError(
                f"{places(invalid)}: a class's column holds 1 or 0. If it holds the labels "
                "themselves, name it as dataset.columns.label."
            )
    one_hot = keys.apply(lambda cells: cells.map(BINARY_CODES))
    fallback = one_hot.notna().all(axis=1).map({True: NO_COLUMN_SET, False: ""})
    return names_of(one_hot == 1).mask(~(one_hot == 1).any(axis=1), fallback)


def joined(table: pd.DataFrame, other: pd.DataFrame, on: Sequence[str]) -> pd.DataFrame:
    """Adds the further columns of `other` to `table`. They are blank where no row matches."""
    added = other.loc[:, [not has_column(table, name) for name in other.columns]]
    keys = _keys(other, on)
    distinct = ~added.assign(_key=keys).duplicated()
    if (clash := keys[distinct].duplicated(keep=False)).any():
        raise AuditError(
            f"{places(column(other, on[-1])[distinct][clash])}: a table to be joined lists this "
            "key with different values. Keep one row for each."
        )
    if not keys.isin(table_keys := _keys(table, on)).any():
        raise AuditError(
            f"The dataset's tables share no value of {' and '.join(on)}. Were they changed, or "
            "are they from different releases?"
        )
    matched = added[distinct].set_axis(keys[distinct]).reindex(table_keys).fillna("")
    return pd.concat([table, matched.set_axis(table.index)], axis=1)


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stacks one table per split, and adds the column `split`."""
    parts = [
        table.loc[:, table.columns != ""]
        .assign(split=split)
        .set_axis(table.index.astype(str) + f" of the {split} table")
        for split, table in tables.items()
    ]
    return pd.concat(parts).fillna("")


def names_of(indicators: pd.DataFrame) -> pd.Series:
    """Turns indicator columns into one column that lists the names of those set in each row."""
    cells = [str(indicators.columns[row].tolist()) for row in indicators.to_numpy(dtype=bool)]
    return pd.Series(cells, indicators.index, "str")


def _keys(table: pd.DataFrame, on: Sequence[str]) -> pd.Series:
    first, *rest = (keys_of(column(table, name)) for name in on)
    return sum(("/" + keys for keys in rest), first)
