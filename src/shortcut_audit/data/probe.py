"""Checks the image files before they are decoded, to name the rows of the files that will fail."""

import logging

import pandas as pd

from shortcut_audit.core.errors import problems_in
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.images.containers import file_of
from shortcut_audit.data.images.files import MISSING, decode_file, require_readable, state_of
from shortcut_audit.data.metadata.paths import Search, without_suffix
from shortcut_audit.data.metadata.rows import file_paths
from shortcut_audit.data.tables.columns import places

# This much is decoded within seconds.
MAX_PROBED_FILES = 1000
MAX_PROBED_BYTES = 100_000_000
log = logging.getLogger(__name__)


def unusable_images(kept: pd.DataFrame, dataset: Dataset, decode: bool) -> pd.Series:
    """The reason for each file that is missing and, with `decode`, for a sample of the others."""
    reasons = pd.Series(MISSING, kept.index, "str").mask(kept["_found"])
    if not decode or dataset.format == "phantom" or dataset.is_text:
        return reasons
    existing = file_paths(kept[kept["_found"]].sort_values("sample_id")).dropna()
    tried = size = 0
    if is_packed := any(file_of(path) != path for path in existing.head(MAX_PROBED_FILES)):
        existing = existing.sort_index()  # Such a file is unpacked from its start.
    for row, path in existing.head(MAX_PROBED_FILES).items():
        if size > MAX_PROBED_BYTES and not is_packed:
            break
        state = state_of(path, dataset)
        reasons[row] = decode_file(state, dataset, dataset.pixels)[0]["reason"]
        tried, size = tried + 1, size + state.size
    if tried < len(existing):
        log.info("Decoded %s of %s images; the run tries all.", f"{tried:,}", f"{len(existing):,}")
    return reasons


def image_problems(
    kept: pd.DataFrame, reasons: pd.Series, dataset: Dataset, column: str
) -> list[str]:
    """Returns problems if too many images fail. If only a few fail, it warns of them."""
    paths = file_paths(kept).set_axis(kept["_row"]).rename(column)
    lines = [
        f"{places(paths[(reasons == reason).to_numpy()])}: {reason}."
        for reason in reasons.dropna().unique()
    ]
    fatal: list[str] = []
    with problems_in(fatal):
        require_readable(kept.assign(reason=reasons), dataset.max_unreadable)
    if not fatal:
        for line in lines:
            log.warning("%s This leaves it out.", line)
        return []
    return [*lines, *_hint(kept.loc[reasons == MISSING, "path"], dataset), *fatal]


def _hint(missing: pd.Series, dataset: Dataset) -> list[str]:
    if missing.empty or dataset.root is None:
        return []
    path, search = missing.iloc[0], Search(Folder(dataset.root), "**/")
    parts = without_suffix(path).split("/")
    endings = (search.matches("/".join(parts[start:])) for start in range(len(parts)))
    # Many patients' files may share a name, and the hint must not name another patient's file.
    if len(matches := next(filter(None, endings), [])) != 1:
        return []
    return [
        f"{path!r} is missing, but {matches[0]!r} exists. Build the path with "
        "dataset.path_template, such as 'images/{File}' or '**/{File}'."
    ]
