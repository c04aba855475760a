"""Reads the dataset, and chooses classes and a shift with which a first run succeeds."""

import math
import os
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_audit.cli.drafting.finding import Section
from shortcut_audit.cli.drafting.roles import ATTRIBUTE_WORDS, healthiness
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.settings import merged
from shortcut_audit.data.config.dataset import DOMAIN, Dataset
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.images.containers import file_of
from shortcut_audit.data.images.picture import is_dicom
from shortcut_audit.data.metadata.cells import items_of, natural
from shortcut_audit.data.metadata.harmonise import Intake, read_dataset
from shortcut_audit.data.splits import attribute_names, with_splits
from shortcut_audit.pipeline.preflight.data import audit_problems
from shortcut_audit.study.schema import Study

MIN_CLASS_SIZE = 10
MIN_PATIENTS = 10
ATTRIBUTE_TAGS = {"scanner": "Manufacturer", "view": "ViewPosition", "sex": "PatientSex"}


def read(dataset: Section) -> Intake:
    source = Dataset(**dataset).source
    return read_dataset(source, os.cpu_count() or 1, needs_images=not source.is_table_alone)


def completed(dataset: Section) -> tuple[Section, pd.DataFrame | None]:
    """Adds the settings that only the rows reveal, and returns the section with the kept rows."""
    intake = read(dataset)
    if intake.rows is None:
        return dataset, None
    if any("allow_outside_root" in problem for problem in intake.problems):
        return dataset, None  # Whether to follow such paths is for the user to say.
    rows = intake.rows
    if intake.unused_split:
        dataset = merged(dataset, {"columns": {"split": intake.unused_split}})
    format_classes = FORMATS[dataset["format"]].labelling.get("classes")
    dataset = dataset | {
        "classes": format_classes or _classes(rows, dataset.get("label_separator"))
    }
    is_table_alone = Dataset(**dataset).is_table_alone
    present = rows[rows["reason"].isna() & rows["_found"]]
    if dataset["format"] in ("table", "folders") and len(present) and not is_table_alone:
        dataset = _with_tags(dataset, present)
    rows = read(dataset).rows
    assert rows is not None
    kept = rows[rows["reason"].isna()]
    if 0.04 < (missing := 1 - kept["_found"].mean()) < 1:
        dataset = dataset | {"max_unreadable": min(1, math.ceil(100 * missing + 1) / 100)}
    return dataset, kept[kept["_found"]]


def _classes(rows: pd.DataFrame, separator: str | None) -> dict[str, list[str]] | None:
    cells = rows.loc[rows["reason"].isna() | rows["reason"].str.startswith("label is in"), "_label"]
    items = cells.dropna().map(lambda cell: items_of(cell, separator))
    if (items.map(len) > 1).any():
        # Of findings that occur together, take two that can be told apart.
        names = items[items.map(len) == 1].str[0].value_counts().index[:2]
    else:
        counts = rows["class_name"].value_counts()
        common = counts.index[counts >= MIN_CLASS_SIZE]
        names = common if len(common) > 1 else counts.index
    order = sorted(names, key=lambda name: (-healthiness(name), natural(name)))
    # The second of two classes is the positive one. Where the names do not say which class is the
    # finding, the rarer class is taken for it.
    if len(order) == 2 and not any(map(healthiness, order)) and not order[1][0].isdigit():
        order = list(names)
    return {name: [name] for name in order} if len(order) > 1 else None


def _with_tags(dataset: Section, present: pd.DataFrame) -> Section:
    with Path(dataset["root"], file_of(present["path"].iloc[0])).open("rb") as file:
        if not is_dicom(file.read(132)):
            return dataset
    tags = {name: f"dicom:{tag}" for name, tag in ATTRIBUTE_TAGS.items()} | {
        "patient": "dicom:PatientID"
    }
    rows = read(dataset | {"attributes": tags}).rows
    assert rows is not None
    varied = {name: tag for name, tag in tags.items() if name in rows and rows[name].nunique() > 1}
    tag_settings: Section = {
        "attributes": {name: tag for name, tag in varied.items() if name in ATTRIBUTE_TAGS}
    }
    if "patient" in varied and rows["patient"].nunique() >= MIN_PATIENTS:
        tag_settings["columns"] = {"group": varied["patient"]}
    return merged(dataset, merged(tag_settings, dataset))


def first_shift(dataset: Section, kept: pd.DataFrame) -> dict[str, Any] | None:
    """Picks a shift between two common values of the likeliest attribute.

    Every class must occur on both sides.
    """
    preferred = [DOMAIN, *ATTRIBUTE_WORDS, "center", "region"]
    for name in (name for name in preferred if name in attribute_names(kept) and name != "age"):
        sizes = pd.crosstab(kept[name], kept["class_name"]).min(axis=1).nlargest(3)
        for source, target in permutations(sizes.index[sizes >= MIN_CLASS_SIZE], 2):
            shift = {"attribute": name, "source": [source], "target": [target]}
            study = Study.model_validate({"name": "draft", "dataset": dataset, "shifts": [shift]})
            with problems_in([]):
                if not audit_problems(study, with_splits(kept, study.dataset.split, study.seed)):
                    return shift
    return None
