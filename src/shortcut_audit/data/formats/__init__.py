"""The dataset formats, by the name a study uses."""

from shortcut_audit.data.config.dataset import Dataset, FormatName
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.formats.counterfactual import ADNI, CELEBA, MORPHOMNIST
from shortcut_audit.data.formats.dermoscopy import HAM10000, ISIC_2019, ISIC_2020
from shortcut_audit.data.formats.folders import FOLDERS
from shortcut_audit.data.formats.wilds import CAMELYON17, CIVILCOMMENTS, FMOW
from shortcut_audit.data.formats.xrays import CHEXPERT, EMBED, MIMIC_CXR, NIH, PADCHEST, VINDR_CXR

FORMATS: dict[FormatName, Format] = {
    "table": Format(),
    "folders": FOLDERS,
    # The phantom's table is simulated rather than read.
    "phantom": Format(
        path_template="{path}",
        label="disease",
        labelling={"classes": {"healthy": ["absent"], "disease": ["present"]}},
        group="patient",
        attributes={"scanner": "scanner", "sex": "sex"},
    ),
    "adni": ADNI,
    "camelyon17": CAMELYON17,
    "celeba": CELEBA,
    "chexpert": CHEXPERT,
    "civilcomments": CIVILCOMMENTS,
    "embed": EMBED,
    "fmow": FMOW,
    "ham10000": HAM10000,
    "isic2019": ISIC_2019,
    "isic2020": ISIC_2020,
    "mimic-cxr": MIMIC_CXR,
    "morphomnist": MORPHOMNIST,
    "nih": NIH,
    "padchest": PADCHEST,
    "vindr-cxr": VINDR_CXR,
}


def names_masks(dataset: Dataset) -> bool:
    """Whether the study or its format says where masks or boxes lie. None can follow a window."""
    formats = [part.format for part in dataset.whole_parts] or [dataset.format]
    defaults = [] if dataset.window else [FORMATS[name].anatomy for name in formats]
    anatomies = [dataset.anatomy] if dataset.anatomy else defaults
    return any(anatomy.masks or anatomy.boxes for anatomy in anatomies)
