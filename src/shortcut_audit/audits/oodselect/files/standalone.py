"""OODSelect on a folder, without a study."""

import re
from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.oodselect.config import Search
from shortcut_audit.audits.oodselect.files.predictions import Imported, import_zoo
from shortcut_audit.audits.oodselect.files.selections import read_selection, write_selections
from shortcut_audit.audits.oodselect.files.tables import write_tables
from shortcut_audit.audits.oodselect.files.zoos import FILES, read_zoo
from shortcut_audit.audits.oodselect.selection import Selection, select
from shortcut_audit.audits.oodselect.verdict import refusal
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.predictions import SOURCE, TARGET


def select_in(
    folder: Path,
    out: Path,
    search: Search,
    seed: int = 0,
    name: str | None = None,
    subsets: Sequence[Path] = (),
    target: int | None = None,
    sources: list[int] | None = None,
) -> Selection:
    if not folder.is_dir():
        raise AuditError(f"{folder} is not a folder. Name a zoo, or a folder of prediction CSVs.")
    if len({file.stem for file in subsets}) < len(subsets):
        raise AuditError("The files after --subset need different names.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AuditError(
            f"Cannot make the folder {out}: {error.strerror}. Change --out."
        ) from error
    if any((folder / file).exists() for file in FILES[:2]):
        envs = sources or [SOURCE], TARGET if target is None else target
        if envs[1] in envs[0]:
            raise AuditError(
                f"The environment {envs[1]} is both source and target. For a zoo, --source-envs "
                "and --target-env only name the selections: give both, or neither."
            )
        imported = Imported(read_zoo(folder), *envs)
    else:
        imported = import_zoo(folder, target, sources)
    file_subsets = {
        file.stem: read_selection(file, imported.zoo.samples, imported.target) for file in subsets
    }
    selection = select(imported.zoo, search, seed, file_subsets)
    if message := refusal(selection.summary):
        raise AuditError(message)
    write_tables(selection, out)
    dataset = re.sub(r"[^\w.-]+", "-", name or folder.resolve().name).strip("-.") or "zoo"
    environments = imported.sources, imported.target
    write_selections(selection.subsets, imported.zoo.samples, dataset, out, environments)
    return selection
