"""CelebA (Liu et al., ICCV 2015), with its own text files or Kaggle's CSV files."""

from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.tables.columns import keys_of
from shortcut_audit.data.tables.joins import joined

IMAGE = "image_id"
YES_NO = {"1": "yes", "-1": "no"}
PARTITIONS = {"0": "train", "1": "val", "2": "test"}


class CelebA(Format):
    def is_in(self, folder: Folder) -> bool:
        return folder.find(*self.tables) is not None

    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        names = origin.tables or self.tables
        table = _read_list(folder, *names, needed=self.signature)
        if table is None:
            table = folder.table(*names, needed=self.signature)  # This raises, and names the file.
        table = table.replace(YES_NO | {f"{code}.0": word for code, word in YES_NO.items()})
        for name, column_name in (
            ("list_eval_partition", "partition"),
            ("identity_CelebA", "identity"),
        ):
            extra = _read_list(
                folder, *_candidate_paths(name), needed=(IMAGE, column_name), header=False
            )
            table = table if extra is None else joined(table, extra, [IMAGE])
        if "partition" in table:
            table = table.assign(split=keys_of(table["partition"]).replace(PARTITIONS))
        return table

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        defaults = {"group": "identity", "split": "split"}
        roles = {role: name for role, name in defaults.items() if name in table}
        columns = origin.columns.model_copy(
            update=roles | origin.columns.model_dump(exclude_none=True)
        )
        return origin.model_copy(update={"columns": columns})


def _candidate_paths(name: str) -> tuple[str, ...]:
    return f"{name}.txt", f"*/{name}.txt", f"{name}.csv"


def _read_list(
    folder: Folder, *names: str | Path, needed: tuple[str, ...], header: bool = True
) -> pd.DataFrame | None:
    """A text file with a `header` starts with a count, and does not name its first column."""
    path = folder.find(*names)
    if not path or ".txt" not in path.suffixes:
        return folder.optional_table(*names, needed=needed)
    layout = {"skiprows": 1} if header else {"names": needed[1:]}
    try:
        table = pd.read_csv(path, sep=r"\s+", dtype=str, encoding="utf-8-sig", **layout)
    except (ValueError, OSError, EOFError) as error:
        raise AuditError(f"{path} is not as published ({error}). Download it again.") from error
    if isinstance(table.index, pd.RangeIndex) or table.isna().any(axis=None):
        raise AuditError(f"{path} is cut short or is not as published. Download it again.")
    first = 3 if header else 1
    return table.reset_index(names=IMAGE).set_axis(range(first, first + len(table)))


CELEBA = CelebA(
    tables=_candidate_paths("list_attr_celeba"),
    signature=(IMAGE, "Smiling"),
    path_template=f"**/img_align_celeba/{{{IMAGE}}}",
    label="Smiling",
    attributes={name.lower(): name for name in ("Eyeglasses", "Young", "Male", "No_Beard", "Bald")},
)
