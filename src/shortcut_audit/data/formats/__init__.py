"""The dataset formats, by the name a study uses."""

from shortcut_audit.data.config.dataset import FormatName
from shortcut_audit.data.formats.adni import ADNI
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.formats.celeba import CELEBA
from shortcut_audit.data.formats.chexpert import CHEXPERT
from shortcut_audit.data.formats.embed import EMBED
from shortcut_audit.data.formats.folders import FOLDERS
from shortcut_audit.data.formats.ham10000 import HAM10000
from shortcut_audit.data.formats.isic import ISIC_2019, ISIC_2020
from shortcut_audit.data.formats.mimic_cxr import MIMIC_CXR
from shortcut_audit.data.formats.morphomnist import MORPHOMNIST
from shortcut_audit.data.formats.nih import NIH
from shortcut_audit.data.formats.padchest import PADCHEST
from shortcut_audit.data.formats.phantom import PHANTOM
from shortcut_audit.data.formats.vindr_cxr import VINDR_CXR
from shortcut_audit.data.formats.wilds import CAMELYON17, CIVILCOMMENTS, FMOW

FORMATS: dict[FormatName, Format] = {
    "table": Format(),
    "folders": FOLDERS,
    "phantom": PHANTOM,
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
