"""Reads a study's datasets into one table of rows, and collects all that is wrong with them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.core.findings import Finding
from shortcut_audit.data.config.dataset import Origin, Source
from shortcut_audit.data.folder import FileRecord, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.metadata.parts import joined_parts, placed
from shortcut_audit.data.metadata.rows import Rows
from shortcut_audit.data.metadata.supplied import split_column, split_doubt
from shortcut_audit.data.metadata.tags import is_tag
from shortcut_audit.data.phantom.cases import phantom_table


@dataclass
class Intake:
    """`rows` has one row for each input row. Where there are `problems`, it is a best effort."""

    rows: pd.DataFrame | None = None
    classes: list[str] = field(default_factory=list)
    path_column: str = "path"
    # A column that looks like a supplied split, and that the study does not name.
    unused_split: str | None = None
    doubts: list[Finding] = field(default_factory=list)
    records: list[FileRecord] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_dataset(source: Source, workers: int = 1, needs_images: bool = True) -> Intake:
    read = partial(_from_origin, source=source, workers=workers, needs_images=needs_images)
    intake = _from_parts(source, read) if source.parts else read(source)
    if intake.rows is not None:
        intake.rows = _with_ids(intake.rows, intake.classes)
        if len(intake.classes) < 2 and not intake.problems:
            intake.problems.append(
                f"A study needs two classes or more, and the labels are {listing(intake.classes)}. "
                "Check dataset.columns.label and the filters."
            )
    return intake


def _from_parts(source: Source, read: Callable[[Origin], Intake]) -> Intake:
    combined, frames, classes = Intake(), {}, {}
    for part in source.whole_parts:
        root = source.root / part.root  # type: ignore[operator]
        intake = read(part.model_copy(update={"root": root}))
        combined.problems += [f"Part {part.name}: {problem}" for problem in intake.problems]
        combined.doubts += intake.doubts
        combined.records += [r._replace(path=f"{part.root}/{r.path}") for r in intake.records]
        if intake.rows is not None:
            frames[part.name], classes[part.name] = placed(intake.rows, part), intake.classes
    if len(frames) == len(source.parts):
        with problems_in(combined.problems):
            order = list(source.classes or [])
            combined.rows, combined.classes = joined_parts(frames, classes, order)
    return combined


def _from_origin(configured: Origin, source: Source, workers: int, needs_images: bool) -> Intake:
    intake, dataset_format = Intake(), FORMATS[configured.format]
    with problems_in(intake.problems):
        origin, folder = dataset_format.complete(configured), None
        if configured.format == "phantom" or configured.root is None:
            table = phantom_table(source.phantom)
        else:
            folder = Folder(configured.root, configured.encoding, configured.sheet)
            table = dataset_format.read(folder, origin)
            origin = dataset_format.fitted(origin, table)
            # One of several datasets may be a target without labels.
            has_labels = origin.columns.label or origin.tasks or source.parts
            if not has_labels or (needs_images and not (origin.path_template or origin.is_text)):
                raise AuditError(
                    "dataset.columns must name the table's `path` and `label` columns, as in "
                    "`columns: {path: File, label: Finding, group: Patient}`. For texts, name the "
                    "`text` in place of the `path`."
                )
        rows = Rows(table, origin, intake.problems)
        files = None if dataset_format.packed else folder
        _fill(rows, configured, files, bool(source.parts), workers, needs_images)
        intake.rows, intake.classes = rows.frame, rows.classes
        intake.path_column = rows.path_column
        if not origin.columns.split:
            intake.unused_split = split_column(table)
            used = [origin.columns.label, origin.columns.group, *origin.tasks.values()]
            rows.doubts.append(split_doubt(rows.kept, list(filter(None, used))))
        intake.doubts = list(filter(None, rows.doubts))
        intake.records = folder.records if folder else []
    return intake


def _fill(
    rows: Rows,
    configured: Origin,
    folder: Folder | None,
    is_part: bool,
    workers: int,
    needs_images: bool,
) -> None:
    origin = rows.origin
    # What a filter leaves out is not looked for or checked, so filters come as early as they can.
    late = [rule for rule in origin.filters if rule.attribute or is_tag(rule.column)]
    for rule in origin.filters:
        if rule not in late:
            rows.apply(rule, from_study=rule in configured.filters)
    if origin.columns.text:
        rows.add_texts(origin.columns.text)
    elif origin.path_template:
        rows.find_views(folder, optional=not needs_images)
    else:
        rows.number_rows()
    if folder and not origin.is_text:
        rows.add_tags(folder, workers)
    for name in origin.attributes:
        rows.add_attribute(name, optional=name not in configured.attributes)
    for rule in late:
        rows.apply(rule, from_study=True)
    if origin.tasks:
        rows.add_tasks()
    elif origin.columns.label:
        rows.add_labels(is_part, from_study=bool(configured.classes))
    if origin.columns.group:
        rows.add_groups(origin.columns.group)
    if origin.columns.unit:
        rows.add_units(origin.columns.unit)
    if origin.columns.split:
        rows.add_splits(origin.columns.split)
    rows.drop_repeats()
    if not needs_images:
        rows.add_score_hashes()


def _with_ids(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    # Ids are hashed, so that prediction files show no file names and hold no spreadsheet formulas.
    paths = rows["path"].fillna(rows["_row"]).tolist()
    ids = pd.Series(["s" + hashlib.sha256(p.encode()).hexdigest()[:16] for p in paths], dtype="str")
    labels = rows["class_name"].map({name: label for label, name in enumerate(classes)})
    return rows.assign(
        sample_id=ids, label=labels.astype("Int64"), group_id=rows["group_id"].fillna(ids)
    )
