"""NIH ChestX-ray14 (Wang et al., CVPR 2017)."""

from pathlib import Path

import pandas as pd

from shortcut_audit.data.config.anatomy import Anatomy, Boxes
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, has_column
from shortcut_audit.data.tables.numbers import numbers

MAX_AGE = 120
LISTS = {"train": "train_val_list.txt", "test": "test_list.txt"}
BOXES = Boxes(
    table=Path("BBox_List_2017.csv"),
    image="Image Index",
    label="Finding Label",
    map={"Infiltrate": "Infiltration"},
    xywh=("Bbox [x", "y", "w", "h]"),
    frame=1024,
)


def _prepare(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    table = table.rename(columns={"Patient Sex": "Patient Gender"})
    if has_column(table, "Patient Age"):
        # The first release has ages of up to 414.
        ages = column(table, "Patient Age")
        table = table.assign(age=ages.mask(numbers(ages) > MAX_AGE, ""))
    split_of = {
        image: split
        for split, name in LISTS.items()
        if (path := folder.find(name))
        for image in path.read_text(encoding="utf-8-sig", errors="replace").split()
    }
    if split_of and not has_column(table, "split"):
        table = table.assign(split=column(table, "Image Index").map(split_of).fillna(""))
    return table


NIH = Format(
    tables=("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv"),
    signature=("Image Index", "Finding Labels", "Patient ID"),
    path_template="**/{Image Index}",
    label="Finding Labels",
    labelling={"label_separator": "|", "classes": {"no_finding": ["No Finding"], "finding": ["*"]}},
    group="Patient ID",
    attributes={"view": "View Position", "sex": "Patient Gender", "age": "age"},
    anatomy=Anatomy(boxes=BOXES),
    prepare=_prepare,
)
