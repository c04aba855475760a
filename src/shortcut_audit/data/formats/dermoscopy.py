"""HAM10000 (Tschandl et al., Scientific Data 2018), and the training sets of ISIC 2019 and 2020."""

import pandas as pd

from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format, joined, names_of
from shortcut_audit.data.tables.columns import column, has_column, keys_of

DIAGNOSES = ("MEL", "NV", "BCC", "AK", "BKL", "DF", "VASC", "SCC", "UNK")


def _prepare_ham10000(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    # Some copies put the suffix in the id.
    return table.assign(image=column(table, "image_id").str.removesuffix(".jpg"))


HAM10000 = Format(
    tables=("HAM10000_metadata.csv", "HAM10000_metadata", "HAM10000_metadata.tab"),
    signature=("lesion_id", "image_id", "dx"),
    path_template="**/{image}.jpg",
    label="dx",
    group="lesion_id",
    attributes={"site": "dataset", "sex": "sex", "age": "age", "localization": "localization"},
    anatomy=Anatomy(masks="**/{stem}_segmentation.png"),
    prepare=_prepare_ham10000,
)


def _prepare_isic_2019(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    one_hot = {
        name: keys_of(column(table, name)) == "1" for name in DIAGNOSES if has_column(table, name)
    }
    details = folder.table("ISIC_2019_Training_Metadata.csv", needed=("image", "lesion_id"))
    table = joined(table, details, ["image"])
    return table.assign(
        diagnosis=names_of(pd.DataFrame(one_hot)),
        source=column(table, "lesion_id").str.replace("_.*", "", regex=True),
    )


def _prepare_isic_2020(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    names = ("image_name_1", "image_name_2")
    pairs = folder.optional_table("ISIC_2020_Training_Duplicates.csv", needed=names)
    images = column(table, "image_name")
    copies = [] if pairs is None else column(pairs, names[1])[column(pairs, names[0]).isin(images)]
    return table.assign(duplicate=images.isin(copies).astype("str"))


ISIC_2019 = Format(
    tables=("ISIC_2019_Training_GroundTruth.csv",),
    signature=("image", "MEL", "NV"),
    path_template="**/{image}.jpg",
    label="diagnosis",
    group="lesion_id",
    attributes={
        "site": "source",
        "sex": "sex",
        "age": "age_approx",
        "localization": "anatom_site_general",
    },
    prepare=_prepare_isic_2019,
)
ISIC_2020 = Format(
    tables=(
        "ISIC_2020_Training_GroundTruth_v2.csv",
        "ISIC_2020_Training_GroundTruth.csv",
        "train.csv",
    ),
    signature=("image_name", "patient_id", "target", "benign_malignant"),
    path_template="**/{image_name}.jpg",
    label="target",
    labelling={"classes": {"benign": ["0"], "melanoma": ["1"]}},
    group="patient_id",
    attributes={"sex": "sex", "age": "age_approx", "localization": "anatom_site_general_challenge"},
    filters=(
        Filter(column="duplicate", drop=["True"], reason="the publisher lists it as a duplicate"),
    ),
    prepare=_prepare_isic_2020,
)
