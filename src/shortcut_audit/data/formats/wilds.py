"""Camelyon17, FMoW and CivilComments, as WILDS ships them (Koh et al., ICML 2021)."""

import numpy as np
import pandas as pd

from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import column, has_column
from shortcut_audit.data.tables.numbers import numbers

IDENTITIES = ("male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white")
# WILDS counts what half of the raters saw.
RATER_THRESHOLD = 0.5
# OODSelect's authors move this share of the comments to another identity.
REASSIGNED_SHARE = 0.2


def _prepare_camelyon17(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    # A copy that went through a spreadsheet has lost the zeros of patient 004.
    return table.assign(patient=column(table, "patient").str.zfill(3))


def _prepare_fmow(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    countries = folder.table("country_code_mapping.csv", needed=("alpha-3", "region"))
    regions = dict(zip(column(countries, "alpha-3"), column(countries, "region"), strict=True))
    regions.pop("", None)
    # Files are named <category>_<place>_<visit>_rgb.jpg, and each split numbers its own places.
    place = pd.Series("", table.index, "str")
    if has_column(table, "img_filename"):
        name = column(table, "img_filename").str.extract(r"^(.+_\d+)_\d+_rgb", expand=False)
        place = (column(table, "split") + "/" + name).fillna("")
    return table.assign(
        number=[str(number) for number in range(len(table))],
        place=place,
        region=column(table, "country_code").map(regions).fillna("").replace("", "Other"),
        year=column(table, "timestamp").str[:4],
    )


def _prepare_civilcomments(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    """As in OODSelect, a comment's environment is one of its identities, or at times another."""
    shares = pd.DataFrame({name: _share(table, name) for name in IDENTITIES})
    # Each comment has its own row of draws, so that added comments change no earlier one.
    draws = np.random.default_rng(0).random((len(table), len(IDENTITIES) + 2))
    drawn = ((shares >= RATER_THRESHOLD).to_numpy() + draws[:, 2:]).argmax(axis=1)
    steps = 1 + (draws[:, 1] * (len(IDENTITIES) - 1)).astype(int)
    moves = np.where(draws[:, 0] < REASSIGNED_SHARE, steps, 0)
    toxicity = _share(table, "toxicity")
    return table.assign(
        environment=np.array(IDENTITIES)[(drawn + moves) % len(IDENTITIES)],
        toxic=(toxicity >= RATER_THRESHOLD).astype(int).astype("str").mask(toxicity.isna(), ""),
    )


def _share(table: pd.DataFrame, name: str) -> pd.Series:
    # No share has a thousands separator.
    return numbers(column(table, name).str.replace(",", "."), ".")


CIVILCOMMENTS = Format(
    tables=("all_data_with_identities.csv",),
    signature=("comment_text", "toxicity", *IDENTITIES),
    text="comment_text",
    label="toxic",
    labelling={"classes": {"civil": ["0"], "toxic": ["1"]}},
    attributes={"identity": "environment"},
    prepare=_prepare_civilcomments,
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
