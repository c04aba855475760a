"""Joins the estimates of all models and sites, and writes the worklist for those who label."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.new_site.results import Results
from shortcut_audit.core.tables import write_csv


def main(parts: Sequence[Results], samples: pd.DataFrame, sheet: Path) -> Results:
    results = Results.joined(parts)
    paths = samples.set_index("sample_id")["path"]
    listed = results.worklist.assign(path=results.worklist["sample_id"].map(paths))
    # Those who label must not see the scores.
    keys = [key for key in ("model", "shift", "task", "class_name") if listed[key].nunique() > 1]
    write_csv(listed[[*keys, "order", "path"]], sheet)
    return results
