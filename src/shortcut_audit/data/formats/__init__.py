"""The dataset formats, by the name a study uses."""

from shortcut_audit.data.config.dataset import FormatName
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
