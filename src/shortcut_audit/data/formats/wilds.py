"""Camelyon17 and FMoW, as WILDS ships them (Koh et al., ICML 2021)."""

import pandas as pd

from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, has_column
from shortcut_audit.study.columns import Filter


def _prepare_camelyon17(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    # A copy that went through a spreadsheet has lost the zeros of patient 004.
    return table.assign(patient=column(table, "patient").str.zfill(3))


def _prepare_fmow(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    countries = folder.table("country_code_mapping.csv", needed=("alpha-3", "region"))
    regions = dict(zip(column(countries, "alpha-3"), column(countries, "region"), strict=True))
    # Files are named <category>_<place>_<visit>_rgb.jpg, and each split numbers its own places.
    place = pd.Series("", table.index, "str")
    if has_column(table, "img_filename"):
        name = column(table, "img_filename").str.extract(r"^(.+_\d+)_\d+_rgb", expand=False)
        place = (column(table, "split") + "/" + name).fillna("")
    return table.assign(
        number=[str(number) for number in range(len(table))],
        place=place,
        region=column(table, "country_code").map(
            lambda code: (code and regions.get(code)) or "Other"
        ),
        year=column(table, "timestamp").str[:4],
    )


CAMELYON17 = Format(
    tables=("metadata.csv",),
    signature=("patient", "node", "x_coord", "y_coord", "tumor", "center"),
    path_template="patches/patient_{patient}_node_{node}/"
    "patch_patient_{patient}_node_{node}_x_{x_coord}_y_{y_coord}.png",
    label="tumor",
    labelling={"classes": {"normal": ["0"], "tumour": ["1"]}},
    group="patient",
    attributes={"center": "center"},
    prepare=_prepare_camelyon17,
)
FMOW = Format(
    tables=("rgb_metadata.csv",),
    signature=("category", "country_code", "timestamp", "split"),
    path_template="images/rgb_img_{number}.png",
    label="category",
    group="place",
    attributes={"region": "region", "year": "year"},
    filters=(Filter(column="split", drop=["seq"]),),
    prepare=_prepare_fmow,
)
