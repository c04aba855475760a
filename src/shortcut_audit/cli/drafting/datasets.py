"""Drafts the `dataset` section: a named format, a table or a tree of classes, with its classes."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from shortcut_audit.cli.drafting.columns import (
    MASK,
    are_equivalent,
    has_labels,
    healthiness,
    is_called,
    named_columns,
    path_column,
    probes,
    table_settings,
)
from shortcut_audit.cli.drafting.inputs import Inputs, Section
from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.core.settings import merged
from shortcut_audit.data.anatomy import find_outlines
from shortcut_audit.data.config.dataset import Dataset, Origin
from shortcut_audit.data.folder import READ_AS_VOLUMES, VOLUMES, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.formats.folders import layout_of
from shortcut_audit.data.images.containers import file_of
from shortcut_audit.data.images.picture import is_dicom
from shortcut_audit.data.metadata.cells import items_of, natural
from shortcut_audit.data.metadata.harmonise import Intake, read_dataset
from shortcut_audit.data.metadata.paths import Search
from shortcut_audit.data.metadata.supplied import SPLIT_WORDS, split_in, words_in
from shortcut_audit.data.tables.columns import column, has_column

# Only this many tables and subfolders are tried, since some datasets have one for each image.
MAX_CANDIDATES = 30
# This many files are enough to say what a folder holds in place of images.
MAX_FILES_SCANNED = 1000
# A class or a set of patients that is smaller cannot be divided into three splits.
MIN_SIZE = 10
# From this share of missing files on, the default `max_unreadable` leaves too little room.
MANY_MISSING = 0.04
TAGS = {"scanner": "dicom:Manufacturer", "view": "dicom:ViewPosition", "sex": "dicom:PatientSex"}
PATIENT_TAG = "dicom:PatientID"
CURE = (
    "You can name the table of true labels with --table, and its columns with --path-column and "
    "--label. If the folders are the classes, give `--table none`."
)


def find_dataset(inputs: Inputs, scores: list[str]) -> Section:
    """Returns the `dataset` section of a study, as far as the folder's files tell it."""
    assert inputs.folder
    folder = Folder(inputs.folder)
    if str(inputs.table) == "none":
        return _tree(folder)
    for section in _named_formats(folder.root, inputs.table):
        answers = {"path": inputs.path_column, "label": inputs.label}
        section["columns"] = {role: name for role, name in answers.items() if name}
        if not inputs.table or _has_classes(section):
            return section
    if not folder.images and not any(name.endswith((".npz", ".parquet")) for name in folder.tables):
        names = [path.name.lower() for path in islice(folder.root.rglob("*"), MAX_FILES_SCANNED)]
        kinds = [kind for ends, kind in VOLUMES.items() if any(n.endswith(ends) for n in names)]
        cure = f" It has {kinds[0]}. {READ_AS_VOLUMES}." if kinds else ""
        raise AuditError(f"There are no image files in {folder.root} or below it.{cure}")
    section = _table_or_tree(folder, inputs, scores)
    # The user's table has other columns than the publisher's, whose masks still fit the images.
    if inputs.table and (known := next(_named_formats(folder.root, None), None)):
        anatomy = FORMATS[known["format"]].anatomy
        section["anatomy"] = anatomy.model_dump(mode="json", exclude_defaults=True)
    return section


def _named_formats(root: Path, table: Path | None) -> Iterator[Section]:
    """Yields the formats whose main table is in the folder, or whose columns the `table` has."""
    subfolders = [path for path in sorted(root.iterdir()) if path.is_dir()][:MAX_CANDIDATES]
    for folder in map(Folder, (root, *subfolders)):
        for name, known in FORMATS.items():
            section = {"format": name, "root": str(folder.root)}
            if table:
                section["metadata"] = str(root / table).removeprefix(f"{folder.root}/")
                # A format that holds its images itself reads no table but its own.
                if known.signature and not known.packed:
                    known = Format((section["metadata"],), known.signature)
                elif section["metadata"] not in known.tables:
                    continue
            with problems_in([]):
                if known.is_in(folder) and (known.packed or folder.images):
                    yield section


def _table_or_tree(folder: Folder, inputs: Inputs, scores: list[str]) -> Section:
    """Reads the labels from a table or from the folders, and asks if these disagree."""
    search, problems = Search(folder, "**/"), list[str]()
    matches = []
    for names in [[str(inputs.table)]] if inputs.table else _sets_of(folder.tables):
        try:
            table = named_columns(Format().read(folder, Origin(metadata=list(map(Path, names)))))
            path = inputs.path_column or path_column(table, search, len(folder.images))
            if path and (not inputs.label or has_column(table, inputs.label)):
                matches.append((names, table, column(table, path)))
        except AuditError as error:
            if inputs.table or _may_hold_labels(folder.root / names[0], search):
                problems.append(f"{names[0]}: {error}")
    matches.sort(key=lambda match: -match[2].nunique())
    sure = [match for match in matches if inputs.table or inputs.label or has_labels(match[1])]
    drafts = []
    for names, table, paths in sure or ([] if problems else matches):
        # The column `folder` that stacked tables get is no attribute.
        unused = [paths.name, "folder"] if names[1:] else [paths.name]
        if settings := table_settings(table.drop(columns=unused), inputs.label, scores):
            metadata = names if names[1:] else names[0]
            location: Section = {"root": str(folder.root), "metadata": metadata}
            if start := _start_of(table, paths, search, folder.root):
                location["path_template"] = f"{start}{{{paths.name}}}"
            else:
                settings["columns"] = {"path": paths.name, **settings["columns"]}
            drafts.append({"format": "table", **location, **settings})
    if not (sure or problems or inputs.table or inputs.label):
        with problems_in(problems):
            drafts += filter(_has_classes, [_tree(folder)])
    if not drafts:
        causes = "".join(f"- {problem}\n" for problem in problems)
        raise AuditError(f"Found no labels for the images in {folder.root}.\n{causes}{CURE}")
    if len(drafts) > 1 and not _agree(drafts):
        sources = (draft.get("metadata", "the folders") for draft in drafts)
        raise AuditError(f"These give different labels: {listing(sources, quote=False)}. {CURE}")
    return drafts[0]


def _sets_of(tables: list[str]) -> list[list[str]]:
    """Groups the files whose paths differ only in a split and in numbers: they form one table."""
    sets = defaultdict(list)
    for name in (name for name in tables if not is_called(name, "sample submission")):
        words = tuple("" if word in SPLIT_WORDS else word for word in words_in(name))
        is_part = split_in(name) or name.endswith((".parquet", ".npz"))
        sets[words if is_part else name].append(name)
    return list(sets.values())[:MAX_CANDIDATES]


def _may_hold_labels(file: Path, search: Search) -> bool:
    """A text file may be a note or a list. It counts if it starts with an image and more."""
    if file.suffix.lower() != ".txt":
        return True
    with file.open(errors="replace") as stream:
        words = re.findall(r"[^\s,;]+", stream.readline())
    return len(words) > 1 and any(search.matches(word.rpartition("/")[2]) for word in words)


def _start_of(table: pd.DataFrame, paths: pd.Series, search: Search, root: Path) -> str:
    """Returns the folder in which the `paths` start, as a path template writes it."""
    firsts = paths.groupby(table["folder"]).first() if "folder" in table else {}
    if len(firsts) > 1 and all((root / own / path).is_file() for own, path in firsts.items()):
        return "{folder}/"  # Each table names the images of its own folder.
    starts = set()
    for path in probes(paths).str.replace("\\", "/").str.removeprefix("./"):
        if matches := sorted(search.matches(path), key=lambda match: bool(MASK.search(match))):
            above = matches[0].split("/")[: -len(path.split("/"))]
            starts.add("".join(f"{part}/" for part in above))
    return "**/" if len(starts) > 1 else min(starts, default="")


def _tree(folder: Folder) -> Section:
    try:
        layout = layout_of(folder)
    except AuditError:
        if any(path.count("/") != 2 for path in folder.images):
            raise
        layout = "class/group"  # The two levels are not domains and classes, so this is likeliest.
    return {"format": "folders", "root": str(folder.root), "layout": layout}


def _settings(dataset: Section) -> Dataset:
    """Reads a draft by its classes. Its `tasks` are another way to read the same labels."""
    return Dataset(**dataset | {"tasks": None})


def _read(dataset: Section) -> Intake:
    source = _settings(dataset).source
    return read_dataset(source, os.cpu_count() or 1, needs_images=not source.is_table_alone)


def _has_classes(dataset: Section) -> bool:
    intake = _read(dataset)
    return intake.rows is not None and intake.rows["_found"].any() and len(intake.classes) > 1


def _agree(drafts: list[Section]) -> bool:
    """Whether all drafts divide the images that they share into the same classes."""
    tables = (rows for draft in drafts if (rows := _read(draft).rows) is not None)
    classes = pd.DataFrame(
        {place: rows.groupby("path")["class_name"].first() for place, rows in enumerate(tables)}
    ).dropna()
    return len(classes) > 0 and are_equivalent(classes)


def completed(dataset: Section) -> tuple[Section, pd.DataFrame | None]:
    """Adds the settings that only the rows reveal, and returns the section with the kept rows."""
    intake = _read(dataset)
    # Whether to follow paths that leave the root is for the user to say.
    if intake.rows is None or any("allow_outside_root" in text for text in intake.problems):
        return dataset, None
    rows = intake.rows
    if intake.unused_split:
        dataset = merged(dataset, {"columns": {"split": intake.unused_split}})
    # A format's own classes go with its own label.
    classes = FORMATS[dataset["format"]].complete(_settings(dataset | {"classes": None})).classes
    dataset = dataset | {"classes": classes or _classes(rows, dataset.get("label_separator"))}
    present = rows[rows["reason"].isna() & rows["_found"]]
    if dataset["format"] in ("table", "folders") and len(present):
        dataset = _with_tags(dataset, present)
    rows = _read(dataset).rows
    assert rows is not None
    kept = rows[rows["reason"].isna()]
    if MANY_MISSING < (missing := 1 - kept["_found"].mean()) < 1:
        dataset["max_unreadable"] = min(1, math.ceil(100 * missing + 1) / 100)
    if dataset.get("anatomy"):
        study = _settings(dataset)
        try:
            find_outlines(kept, study.source, study.anatomy)
        except AuditError:  # This copy of the dataset has no masks or boxes for these samples.
            del dataset["anatomy"]
    return dataset, kept[kept["_found"]] if kept["_found"].any() else None


def _classes(rows: pd.DataFrame, separator: str | None) -> dict[str, list[str]] | None:
    cells = rows.loc[rows["reason"].isna() | rows["reason"].str.startswith("label is in"), "_label"]
    items = cells.dropna().map(lambda cell: items_of(cell, separator))
    if (items.map(len) > 1).any():
        # Of findings that occur together, take two that can be told apart.
        names = items[items.map(len) == 1].str[0].value_counts().index[:2]
    else:
        counts = rows["class_name"].value_counts()
        common = counts.index[counts >= MIN_SIZE]
        names = common if len(common) > 1 else counts.index
    order = sorted(names, key=lambda name: (-healthiness(name), natural(name)))
    # The second of two classes is the positive one. Where the names do not say which class is the
    # finding, the rarer class is taken for it.
    if len(order) == 2 and not any(map(healthiness, order)) and not order[1][0].isdigit():
        order = list(names)
    return {name: [name] for name in order} if len(order) > 1 else None


def _with_tags(dataset: Section, present: pd.DataFrame) -> Section:
    """Adds the attributes and the patients that DICOM files state, where the table has none."""
    with Path(dataset["root"], file_of(present["path"].iloc[0])).open("rb") as file:
        if not is_dicom(file.read(132)):
            return dataset
    rows = _read(dataset | {"attributes": TAGS | {"patient": PATIENT_TAG}}).rows
    assert rows is not None
    sizes = rows.nunique()
    found = {"attributes": {key: tag for key, tag in TAGS.items() if sizes.get(key, 0) > 1}}
    if sizes.get("patient", 0) >= MIN_SIZE:
        found["columns"] = {"group": PATIENT_TAG}
    return merged(dataset, merged(found, dataset))
