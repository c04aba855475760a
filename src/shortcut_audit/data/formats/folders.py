"""Trees of folders without a table, such as `<class>/` and `<domain>/<class>/`."""

import re

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.text import fold
from shortcut_audit.data.config.columns import Attribute, Filter
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.metadata.labels import SMALLEST_CLASS
from shortcut_audit.data.metadata.paths import without_suffix
from shortcut_audit.data.metadata.supplied import SPLIT_WORDS

SIDE_FOLDER = r"(?i)(?:masks?|segmentations?|thumbnails?|thumbs|previews?)(?:[ _.-].*)?"
# Other side folders could be classes, as `mask` is beside `no_mask`.
NEVER_A_CLASS = r"(?i)masks|segmentations?|thumbnails?|thumbs|previews?"
MASK_ENDING = re.compile(r"(?i)[ _.-](?:mask|seg|segmentation)(?:[ _-]?\d+)?$")
# A layout is taken for granted if it explains this share of the images.
CLEAR_SHARE = 0.8


class Folders(Format):
    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        """Returns a column for each level of the layout, and `stray` for images that do not fit."""
        layout = origin.layout or layout_of(folder)
        levels = [level.strip("<> ") for level in layout.strip("/").split("/")]
        nested = levels[-1] == "**"
        levels = levels[:-1] if nested else levels
        if "class" not in levels:
            raise AuditError("dataset.layout needs a level `class`, as in `domain/class`.")
        names = _folders_of(folder).reindex(columns=range(len(levels) + 1)).astype("str").fillna("")
        fits = (names[len(levels) - 1] != "") & (nested | (names[len(levels)] == ""))
        table = pd.DataFrame({level: names[n] for n, level in enumerate(levels) if level != "*"})
        if "split" in table and not origin.split_map:
            fits &= table["split"].map(fold).isin(SPLIT_WORDS)
        if not origin.classes:
            sizes = table["class"][fits].map(fold).value_counts()
            tiny = sizes.index[(sizes < SMALLEST_CLASS) & (sizes.median() >= SMALLEST_CLASS)]
            fits &= ~table["class"].map(fold).isin(tiny)
        named = [fold(label) for labels in (origin.classes or {}).values() for label in labels]
        aside = _is_mask_or_preview(folder, named)
        classes = table["class"][fits]
        is_side = classes.str.fullmatch(SIDE_FOLDER) & ~classes.str.fullmatch(NEVER_A_CLASS)
        if is_side.any() and not origin.classes:
            raise AuditError(
                f"The folder {listing(classes[is_side].unique())} may hold a class, or masks or "
                "previews. List the folders that are classes in dataset.classes."
            )
        table = table.assign(path=folder.images, stray=~fits, aside=aside).astype("str")
        return table.set_axis(table.index + 1)

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        levels = table.columns.drop(["class", "path", "stray", "aside"])
        attributes = {n: Attribute(column=n) for n in levels if n not in self.optional_roles}
        origin = origin.model_copy(update={"attributes": attributes | origin.attributes})
        return super().fitted(origin, table)


def layout_of(folder: Folder) -> str:
    names = _folders_of(folder)
    names = names[names.notna().any(axis=1) & ~_is_mask_or_preview(folder, [])]
    if names.empty:
        raise AuditError(f"{folder.root} has no folders with images. Check dataset.root.")
    # An archive often unpacks into one more folder than was meant.
    wrappers = 0
    while wrappers < names.shape[1] - 1 and names[wrappers].nunique(dropna=False) == 1:
        if fold(names[wrappers].iloc[0]) in SPLIT_WORDS:
            break
        wrappers += 1
    names = names.iloc[:, wrappers:]
    splits = names.iloc[:, 0].map(fold).map(SPLIT_WORDS)
    if (splits == "train").any():
        names = names[splits.notna()]
    depths = names.notna().sum(axis=1)
    depth = int(depths.mode().iloc[0])
    levels = _levels(names.loc[depths == depth].iloc[:, :depth])
    if not levels or (depths == depth).mean() < CLEAR_SHARE:
        raise AuditError(
            f"The folders of {folder.root} can be read in several ways: one image is "
            f"{folder.images[depths.idxmax()]!r}. Name the levels in dataset.layout, such as "
            "`domain/class`, `class/group`, or `class/**` for any folders below a class."
        )
    return "/".join(["*"] * wrappers + levels)


def _folders_of(folder: Folder) -> pd.DataFrame:
    levels = [dict(enumerate(path.split("/")[:-1])) for path in folder.images]
    return pd.DataFrame(levels, dtype="str")


def _is_mask_or_preview(folder: Folder, classes: list[str]) -> pd.Series:
    """Marks files in a folder of masks or previews, and files named as the mask of a neighbour."""
    stems = [without_suffix(path.lower()) for path in folder.images]
    known = set(stems)
    aside = pd.Series([(base := MASK_ENDING.sub("", s)) != s and base in known for s in stems])
    for _, names in _folders_of(folder).fillna("").items():
        aside |= names.str.fullmatch(SIDE_FOLDER) & ~names.map(fold).isin(classes)
    return aside


def _levels(names: pd.DataFrame) -> list[str] | None:
    is_split = {n: names[n].map(fold).isin(SPLIT_WORDS).mean() >= CLEAR_SHARE for n in names}
    others = [n for n in names if not is_split[n]]
    # As in <class>/images/, a level with one name says nothing.
    fixed = [n for n in others[1:] if names[n].map(fold).nunique() == 1]
    others = [n for n in others if n not in fixed]
    roles = dict(zip(reversed(others), ("class", "domain"), strict=False))
    if len(others) == 2:
        # Classes recur across domains. Folders that do not recur could be patients within classes.
        outer, inner = (names[n].map(fold) for n in others)
        if (outer.groupby(inner).nunique() > 1).mean() < 0.5:
            return None
    if not 1 <= len(others) <= 2 or sum(is_split.values()) > 1:
        return None
    return ["*" if n in fixed else roles.get(n, "split") for n in names]


FOLDERS = Folders(
    path_template="{path}",
    label="class",
    optional_roles={"group": "group", "split": "split"},
    labelling={"label_separator": "none"},
    filters=(
        Filter(column="aside", drop=["True"], reason="a mask or preview"),
        Filter(column="stray", drop=["True"], reason="not in a class's folder"),
    ),
)
