"""Joins the estimates of all models and sites, and writes the worklist for those who label."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.new_site.results import Results
from shortcut_audit.core.folders import tables_in
from shortcut_audit.core.tables import read_table, write_csv, write_table


def main(parts: Sequence[Path], samples: Path, sheet: Path, **files: Sequence[Path]) -> None:
    results = Results.joined(Results(**tables_in(folder)) for folder in parts)
    for name, (file,) in files.items():
        write_table(getattr(results, name), file)
    paths = read_table(samples).set_index("sample_id")["path"]
    listed = results.worklist.assign(path=results.worklist["sample_id"].map(paths))
    # Those who label must not see the scores.
    keys = [key for key in ("model", "shift", "task", "class_name") if listed[key].nunique() > 1]
    write_csv(listed[[*keys, "order", "path"]], sheet)
