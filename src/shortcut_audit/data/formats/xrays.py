"""The public datasets of chest radiographs and mammograms, as their publishers ship them."""

from pathlib import Path

import pandas as pd

from shortcut_audit.core.text import fold
from shortcut_audit.data.config.anatomy import Anatomy, Boxes
from shortcut_audit.data.config.columns import Filter
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format, joined, names_of, stacked
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.tables.columns import column, each_value, has_column, keys_of
from shortcut_audit.data.tables.numbers import numbers

MAX_AGE = 120
NIH_LISTS = {"train": "train_val_list.txt", "test": "test_list.txt"}
NIH_BOXES = Boxes(
    table=Path("BBox_List_2017.csv"),
    image="Image Index",
    label="Finding Label",
    map={"Infiltrate": "Infiltration"},
    xywh=("Bbox [x", "y", "w", "h]"),
    frame=1024,
)
# In CheXpert's labels, which MIMIC-CXR has too, this column is 1 or blank.
NO_FINDING = {"classes": {"no_finding": ["1"], "finding": ["0"]}, "blank": "negative"}
MIMIC_STUDY = ("subject_id", "study_id")
# The ends of the file names that are known to be missing, truncated or broken.
PADCHEST_BROKEN = (
    "21684011136696401.*_(?:00-043-192|00-059-087|00-064-025|00-075-001|00-097-074|00-102-045|"
    "00-102-064|00-129-131|00-157-045|00-163-058|00-168-009|00-176-115|00-196-188|01-178-104|"
    r"02-026-007|02-056-111|02-065-198|02-092-190|04-014-084|04-020-102|04-024-184)\.png"
)
# VinDr-CXR's label for no finding, and ours for an image on which no majority agrees.
NORMAL = "No finding"
DISPUTED = "Disputed finding"
DENSITIES = {"1": "A", "2": "B", "3": "C", "4": "D"}


def _prepare_nih(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    table = table.rename(columns={"Patient Sex": "Patient Gender"})
    if has_column(table, "Patient Age"):
        # The first release has ages of up to 414.
        ages = column(table, "Patient Age")
        table = table.assign(age=ages.mask(numbers(ages) > MAX_AGE, ""))
    split_of = {
        image: split
        for split, name in NIH_LISTS.items()
        if (path := folder.find(name))
        for image in path.read_text(encoding="utf-8-sig", errors="replace").split()
    }
    if split_of and not has_column(table, "split"):
        table = table.assign(split=column(table, "Image Index").map(split_of).fillna(""))
    return table


NIH = Format(  # NIH ChestX-ray14 (Wang et al., CVPR 2017)
    tables=("Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv"),
    signature=("Image Index", "Finding Labels", "Patient ID"),
    path_template="**/{Image Index}",
    label="Finding Labels",
    labelling={"label_separator": "|", "classes": {"no_finding": ["No Finding"], "finding": ["*"]}},
    group="Patient ID",
    attributes={"view": "View Position", "sex": "Patient Gender", "age": "age"},
    anatomy=Anatomy(boxes=NIH_BOXES),
    prepare=_prepare_nih,
)


def _prepare_chexpert(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    if not column(table, "Path").str.contains(r"valid[/\\]").any():
        names = ("valid.csv", "CheXpert-v1.0*/valid.csv")
        if (valid := folder.optional_table(*names, needed=CHEXPERT.signature)) is not None:
            table = stacked({"train": table, "valid": valid})
    path, age = column(table, "Path"), column(table, "Age")
    lateral = keys_of(column(table, "Frontal/Lateral")) == "lateral"
    return table.assign(
        # Each download has other folders above the patients, whose numbers are unique.
        image=path.str.replace(r"^.*[/\\](?=patient\d)", "", regex=True),
        patient=path.str.extract(r"(patient\d+)", expand=False).fillna(""),
        view=column(table, "AP/PA").mask(lateral, "Lateral"),
        age=age.mask(keys_of(age) == "0", ""),
    )


CHEXPERT = Format(  # Irvin et al., AAAI 2019
    tables=("train.csv", "CheXpert-v1.0*/train.csv", "train_cheXbert.csv"),
    signature=("Path", "Frontal/Lateral", "No Finding"),
    path_template="**/{image}",
    label="No Finding",
    labelling=NO_FINDING,
    group="patient",
    attributes={"view": "view", "sex": "Sex", "age": "age"},
    prepare=_prepare_chexpert,
)


def _prepare_mimic(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    labellers = (f"mimic-cxr-2.0.0-{name}.csv" for name in ("chexpert", "negbio"))
    # A study that the labeller skipped must not pass for one with every label blank.
    labels = folder.table(*labellers, needed=MIMIC_STUDY).assign(labelled="yes")
    table = joined(table, labels, MIMIC_STUDY)
    splits = folder.optional_table("mimic-cxr-2.0.0-split.csv", needed=("dicom_id", "split"))
    if splits is not None:
        table = joined(table, splits, ["dicom_id"])
    patients = folder.optional_table("patients.csv", "hosp/patients.csv", needed=["gender"])
    if patients is not None:
        table = joined(table, patients, ["subject_id"])
    return table.assign(prefix=column(table, "subject_id").str[:2])


MIMIC_CXR = Format(  # MIMIC-CXR-JPG (Johnson et al., 2019)
    tables=("mimic-cxr-2.0.0-metadata.csv",),
    signature=("dicom_id", *MIMIC_STUDY),
    path_template="files/p{prefix}/p{subject_id}/s{study_id}/{dicom_id}.jpg",
    label="No Finding",
    labelling=NO_FINDING,
    group="subject_id",
    attributes={"view": "ViewPosition", "sex": "gender"},
    filters=(Filter(column="labelled", keep=["yes"], reason="study has no labels"),),
    prepare=_prepare_mimic,
)


def _unclear(cell: str) -> str:
    """`unchanged` says only that an earlier report still holds."""
    labels = set(map(fold, items_of(cell, None)))
    if "normal" in labels and len(labels) > 1:
        return "contradictory"
    return "unchanged" if labels == {"unchanged"} else ""


def _prepare_padchest(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    table = table.replace(["None", "nan"], "")
    age = numbers(column(table, "StudyDate_DICOM").str[:4]) - numbers(column(table, "PatientBirth"))
    return table.assign(
        unclear=each_value(column(table, "Labels"), _unclear),
        age=age.astype("Int64").astype("str").fillna(""),
        broken=column(table, "ImageID").str.fullmatch(PADCHEST_BROKEN).astype("str"),
    )


PADCHEST = Format(  # Bustos et al., Medical Image Analysis 2020
    tables=(
        "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv",
        "chest_x_ray_images_labels*.csv",
    ),
    signature=("ImageID", "PatientID", "Projection", "Labels"),
    path_template="**/{ImageID}",
    label="Labels",
    labelling={"classes": {"no_finding": ["normal"], "finding": ["*"]}, "blank": "drop"},
    group="PatientID",
    attributes={
        "scanner": "Manufacturer_DICOM",
        "sex": "PatientSex_DICOM",
        "view": "Projection",
        "age": "age",
    },
    filters=(
        Filter(column="broken", drop=["True"], reason="file is known to be broken"),
        Filter(column="Labels", drop=["exclude", "suboptimal study"]),
        Filter(column="unclear", drop=["unchanged"], reason="labelled only as unchanged"),
        Filter(column="unclear", drop=["contradictory"], reason="labelled normal beside findings"),
    ),
    prepare=_prepare_padchest,
)


def _votes(table: pd.DataFrame) -> pd.DataFrame:
    """For each image and finding, returns the share of the image's readers who saw the finding."""
    image = column(table, "image_id").rename("image_id")
    readers = [column(table, "rad_id")] if has_column(table, "rad_id") else []
    if has_column(table, "class_name"):
        indicators = pd.get_dummies(column(table, "class_name"))
    else:
        names = [name for name in table.columns if name.lower() not in ("", "image_id", "rad_id")]
        indicators = pd.DataFrame({name: keys_of(table[name]) == "1" for name in names})
    by_reader = indicators.groupby([image, *readers], sort=False).any()
    votes = by_reader.groupby(level=0, sort=False).mean()
    return votes.rename(columns={"Other diseases": "Other disease"})


def _vindr_labels(table: pd.DataFrame) -> pd.DataFrame:
    votes = _votes(table)
    majority = names_of(votes > 0.5)
    seen = names_of(votes.drop(columns=NORMAL, errors="ignore") > 0)
    labels = {"majority": majority.replace("[]", DISPUTED), "any": seen.replace("[]", NORMAL)}
    first_rows = column(table, "image_id").drop_duplicates().index
    return pd.DataFrame(labels).reset_index().set_axis(first_rows)


def _prepare_vindr(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    tables = {"train": _vindr_labels(table)}
    names = ("annotations/image_labels_test.csv", "image_labels_test.csv")
    test = folder.optional_table(*names, needed=["image_id"])
    if test is not None and not has_column(table, "class_name"):
        tables["test"] = _vindr_labels(test)
    return stacked(tables)


VINDR_CXR = Format(  # Nguyen et al., Scientific Data 2022; from PhysioNet or Kaggle
    tables=("annotations/image_labels_train.csv", "image_labels_train.csv", "train.csv"),
    signature=("image_id", "rad_id"),
    path_template="{split}/{image_id}",
    label="majority",
    labelling={"classes": {"no_finding": [NORMAL], "finding": ["*"]}},
    attributes={"sex": "dicom:PatientSex", "age": "dicom:PatientAge"},
    prepare=_prepare_vindr,
)


def _embed_tables(table: str) -> tuple[str, ...]:
    stem = f"EMBED_OpenData_{table}"
    return tuple(f"{at}{stem}{twin}.csv" for twin in ("", "_reduced") for at in ("tables/", ""))


def _densities(folder: Folder) -> pd.DataFrame:
    """The clinical table has one row per finding. An exam takes its first density from A to D."""
    findings = folder.table(*_embed_tables("clinical"), needed=("acc_anon", "tissueden"))
    densities = keys_of(column(findings, "tissueden")).map(DENSITIES)
    exams = pd.DataFrame({"acc_anon": keys_of(column(findings, "acc_anon")), "density": densities})
    return exams.dropna().drop_duplicates("acc_anon")


def _prepare_embed(table: pd.DataFrame, folder: Folder) -> pd.DataFrame:
    series, view = column(table, "SeriesDescription"), column(table, "ViewPosition")
    view = view.mask(view == "", series.str.extract("(CC|MLO)", expand=False).fillna(""))
    # Paths start on the publisher's machine.
    image = column(table, "anon_dicom_path").str.replace(r"^.*/(cohort_\d+/)", r"\1", regex=True)
    scanner = column(table, "ManufacturerModelName")
    return joined(table, _densities(folder), ["acc_anon"]).assign(
        image=image,
        stem=image.str.replace(r"^.*/|\.dcm$", "", regex=True),
        repeated=image.duplicated().astype("str"),
        view=view.mask(series.isin(["RXCCL", "LXCCL"]), "XCCL"),
        scanner=scanner.str.replace(r"( VERSION)? ADS_.*", "", regex=True),
    )


EMBED = Format(  # Jeong et al., Radiology: Artificial Intelligence 2023; the open release
    tables=_embed_tables("metadata"),
    signature=("empi_anon", "acc_anon", "anon_dicom_path"),
    path_template="**/{image}",
    label="density",
    labelling={"blank": "drop"},
    group="empi_anon",
    attributes={"scanner": "scanner", "view": "view", "side": "ImageLateralityFinal"},
    filters=(
        Filter(column="repeated", drop=["True"], reason="listed twice"),
        Filter(column="view", keep=["CC", "MLO"]),
        Filter(column="PatientSex", keep=["F"]),
        Filter(column="spot_mag", keep=["", "0"], reason="spot or magnification view"),
    ),
    prepare=_prepare_embed,
)
