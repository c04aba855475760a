"""The one path from any format's table to rows with our columns.

Beside the samples' columns, a row has the `reason` why it is left out, and for messages and counts
its number (`_row`), its label as written (`_label`) and whether its file exists (`_found`). It also
has whether a supplied split lists it for training or validation (`_trained`), and a hash of its
scores (`_scores`) if the table holds any. Each view after the first has its path in `_view:<name>`.
"""

import pandas as pd

from shortcut_audit.core.errors import AuditError, problems_in, suggestion
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.tasks import ABSENT_PRESENT
from shortcut_audit.core.text import fold
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.config.dataset import TASK, TEXT, UNIT, Origin
from shortcut_audit.data.doubts import unmatched
from shortcut_audit.data.duplicates import score_hashes
from shortcut_audit.data.folder import BETWEEN_VIEWS, Folder
from shortcut_audit.data.metadata.attributes import attribute_values, group_ids, is_unmapped
from shortcut_audit.data.metadata.filters import filter_doubt, filtered_out
from shortcut_audit.data.metadata.labels import ANY_OTHER, absent_among, classify
from shortcut_audit.data.metadata.paths import FIELD, fill_template, locate
from shortcut_audit.data.metadata.supplied import supplied_splits
from shortcut_audit.data.metadata.tags import is_tag, read_tags, tag_number
from shortcut_audit.data.metadata.tasks import apply_policy, task_labels
from shortcut_audit.data.splits import ANY_SPLIT
from shortcut_audit.data.tables.columns import column, has_column, places, row_names
from shortcut_audit.data.units import unit_ids

VIEW = "_view:"
NO_PATH = "no path"
TEXT_COLUMNS = ("path", "class_name", "group_id", "_label", "reason")
# A column with more values may hold identifiers, which the report does not show.
MAX_PUBLIC_VALUES = 30
# A study of tables uses the images if this share of them is found.
NEARLY_ALL = 0.95
# A column holds scores if one of its first rows has a number with decimals.
PROBED_ROWS = 100
FRACTION = r"-?\d*[.,]\d+([eE][-+]?\d+)?"


class Rows:
    """Fills `frame` in stages. Each stage sees only the rows still kept, and notes its problems."""

    def __init__(self, table: pd.DataFrame, origin: Origin, problems: list[str]) -> None:
        self.table, self.origin, self.problems = table, origin, problems
        self.classes: list[str] = []
        # What the study may have got wrong, although it can run.
        self.doubts: list[Finding | None] = []
        self.path_column = " and ".join(FIELD.findall(origin.path_template or ""))
        self.frame = pd.DataFrame(index=table.index, columns=list(TEXT_COLUMNS), dtype="str")
        self.frame = self.frame.assign(
            split=ANY_SPLIT, _row=table.index.astype(str), _found=True, _trained=False
        )

    @property
    def kept(self) -> pd.DataFrame:
        return self.table[self.frame["reason"].isna()]

    def leave_out(self, reasons: pd.Series) -> None:
        self.frame["reason"] = self.frame["reason"].fillna(reasons)

    def apply(self, rule: Filter, from_study: bool) -> None:
        """Applies a filter. `from_study` says that the study set it, and not the format."""
        with problems_in(self.problems):
            source = self.table if rule.column else self.frame
            cells = column(source, str(rule.column or rule.attribute))
            is_label = fold(rule.column or "") == fold(self.origin.columns.label or "-")
            separator = self.origin.label_separator if is_label else None
            kept = cells[self.frame["reason"].isna()]
            names = [self.origin.columns.group, *FIELD.findall(self.origin.path_template or "")]
            is_private = fold(str(cells.name)) in map(fold, filter(None, names))
            is_private = is_private or (not separator and cells.nunique() > MAX_PUBLIC_VALUES)
            self.leave_out(filtered_out(kept, rule, separator, self.origin.decimal, is_private))
            if from_study:
                self.doubts.append(filter_doubt(cells, rule, separator, is_private))

    def find_views(self, folder: Folder | None, optional: bool) -> None:
        """A case is left out unless it has all its views."""
        template, views = str(self.origin.path_template), self.origin.columns.views or []
        self._find_files("path", template, folder, optional)
        # This reason goes before that of a filter.
        self.frame.loc[self.frame["path"] == "", "reason"] = NO_PATH
        for name in views[1:]:
            view_template = template.replace(f"{{{views[0]}}}", f"{{{name}}}")
            self._find_files(VIEW + name, view_template, folder, optional)

    def _find_files(self, view: str, template: str, folder: Folder | None, optional: bool) -> None:
        """If the images are `optional`, they are used only if nearly all are found."""
        with problems_in(self.problems):
            folders, paths = fill_template(self.table, template)
            self.frame[view] = paths
            self.leave_out((paths == "").map({True: NO_PATH}).astype("str"))
            if folder:
                kept, problems = paths[self.frame["reason"].isna()], list[str]()
                allow_outside, is_volume = self.origin.allow_outside_root, self.origin.volumes
                paths, exists = locate(kept, folders, folder, allow_outside, problems, is_volume)
                if optional and (problems or exists.mean() < NEARLY_ALL):
                    self.frame["_found"] = False
                    return
                self.problems += problems
                self.frame.loc[kept.index, view] = paths
                self.frame.loc[kept.index, "_found"] &= exists

    def number_rows(self) -> None:
        self.frame["path"], self.frame["_found"] = row_names(self.table), False

    def add_texts(self, name: str) -> None:
        self.frame["path"] = row_names(self.table)
        with problems_in(self.problems):
            self.frame[TEXT] = texts = column(self.table, name)
            self.leave_out((texts == "").map({True: "no text"}).astype("str"))

    def add_tags(self, folder: Folder, workers: int) -> None:
        origin, tags = self.origin, {}
        names = [origin.columns.label, origin.columns.group, origin.columns.split]
        names += origin.columns.unit or []
        names += [attribute.column for attribute in origin.attributes.values()]
        for name in [*names, *(rule.column for rule in origin.filters)]:
            if name and is_tag(name) and not has_column(self.table, name):
                with problems_in(self.problems):
                    tags[name] = tag_number(name)
        paths = self.frame["path"][self.frame["reason"].isna() & self.frame["_found"]].dropna()
        if tags and len(paths):
            values = read_tags(folder.root, paths, tags, workers).reindex(self.table.index)
            self.table = pd.concat([self.table, values.fillna("")], axis=1)

    def add_attribute(self, name: str, optional: bool) -> None:
        settings = self.origin.attributes[name]
        source = settings.column or name
        if is_tag(source) and not optional and not has_column(self.table, source):
            self.problems.append(
                f"No image has the tag {source!r}. Leave the attribute {name} out."
            )
        elif has_column(self.table, source) or not optional:
            with problems_in(self.problems):
                cells = column(self.kept, source)
                self.frame[name] = attribute_values(cells, settings, self.origin.decimal)
                if not optional and is_unmapped(column(self.table, source), settings.map):
                    self.doubts.append(unmatched(f"The map of {name}", list(settings.map), []))

    def add_labels(self, partial: bool, from_study: bool) -> None:
        """A `partial` dataset shares the classes with others. `from_study` says who set them."""
        with problems_in(self.problems):
            self.frame["_label"] = column(self.kept, str(self.origin.columns.label))
            cells, reasons = apply_policy(self.kept, self.origin)
            self.leave_out(reasons)
            configured, separator = self.origin.classes, self.origin.label_separator
            found = classify(cells[reasons.isna()], configured, separator, self.problems, partial)
            self.classes, self.frame["class_name"] = found.classes, found.names
            self.leave_out(found.reasons)
            listed = [label for label in self.origin.class_of if label != ANY_OTHER]
            unlisted = absent_among(found.present, listed)
            absent = absent_among(listed, found.present) if from_study and unlisted else []
            if absent := [label for label in absent if not partial or suggestion(label, unlisted)]:
                self.doubts.append(unmatched("`classes`", absent, unlisted))

    def add_tasks(self) -> None:
        """The first task is also the label, by which the split is stratified."""
        for task, source in self.origin.tasks.items():
            with problems_in(self.problems):
                self.frame[TASK + task] = labels = task_labels(self.kept, self.origin, source)
                if labels.nunique() < 2:
                    raise AuditError(
                        f"The task {task!r} has labels of one kind alone. Add rows of the other, "
                        "or leave it out of dataset.tasks."
                    )
                if not self.classes:
                    self.classes, self.frame["class_name"] = [*ABSENT_PRESENT], labels.astype("str")

    def add_groups(self, name: str) -> None:
        with problems_in(self.problems):
            self.frame["group_id"] = group_ids(column(self.kept, name))

    def add_units(self, names: list[str]) -> None:
        """Without a named group, each unit is one."""
        with problems_in(self.problems):
            parts = [group_ids(column(self.kept, name)) for name in names]
            ids = unit_ids(parts, self.frame["group_id"][self.kept.index])
            self.frame[f"{UNIT}{self.origin.aggregate}"] = ids
            self.frame["group_id"] = self.frame["group_id"].fillna(ids)

    def add_splits(self, name: str) -> None:
        with problems_in(self.problems):
            splits, reasons = supplied_splits(column(self.kept, name), self.origin.split_map)
            self.frame["split"] = splits
            self.frame.loc[splits.index, "_trained"] = splits.str.match("train|val")
            self.leave_out(reasons)

    def add_score_hashes(self) -> None:
        """A table of predictions has no images by which a repeated row could be recognised."""
        attributes = {fold(own.column or name) for name, own in self.origin.attributes.items()}
        probes = self.table.head(PROBED_ROWS).items()
        is_score = [
            fold(n) not in attributes and c.str.fullmatch(FRACTION).any() for n, c in probes
        ]
        cells = self.table.loc[:, is_score].replace(",", ".", regex=True)
        self.frame["_scores"] = score_hashes(cells.apply(pd.to_numeric, errors="coerce"))

    def drop_repeats(self) -> None:
        """A row that is listed twice counts once.

        Rows that disagree about an image are an error.
        """
        rows = self.frame[self.frame["reason"].isna()].dropna(subset="path")
        repeated = rows[rows["path"].duplicated(keep=False)].drop(columns=["_row", "_label"])
        self.leave_out(repeated.duplicated().map({True: "listed twice"}).astype("str"))
        paths = repeated.drop_duplicates()["path"]
        if len(clashes := paths[paths.duplicated(keep=False)].sort_values(kind="stable")):
            self.problems.append(
                f"{places(clashes.rename(self.path_column))}: one image is listed with "
                "different values. Keep one row per image, with several labels in one cell."
            )


def view_columns(rows: pd.DataFrame) -> list[str]:
    return ["path", *(name for name in rows if name.startswith(VIEW))]


def file_paths(rows: pd.DataFrame) -> pd.Series:
    """Returns each row's path in the table of files, which names all of its views."""
    first, *others = (rows[name] for name in view_columns(rows))
    return first.str.cat(others, sep=BETWEEN_VIEWS) if others else first


def has_images(rows: pd.DataFrame, needed: bool) -> bool:
    """A study of tables uses images only if nearly all of them were found."""
    kept = rows[rows["reason"].isna()]
    return needed or bool(kept["_found"].mean() >= NEARLY_ALL)


def decoded_rows(rows: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    """The rows that have an image in the array, in the array's order."""
    return rows[rows["reason"].isna()][files["reason"].isna().to_numpy()]
