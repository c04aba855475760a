"""Runs OODSelect on the zoo of one shift."""

from pathlib import Path

from shortcut_audit.audits.oodselect.export import write_selections
from shortcut_audit.audits.oodselect.selection import KEYS, select
from shortcut_audit.audits.oodselect.zoo import Zoo
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import write_table
from shortcut_audit.study.oodselect import Search


def main(
    dataset: str,
    shift: str,
    search: Search,
    seed: int,
    zoo: Path,
    summary: Path,
    trials: Path,
    subsets: Path,
    accuracies: Path,
    selections: Path,
) -> None:
    loaded = Zoo.load(zoo)
    selection = select(loaded, search, seed)
    write_table(summary_table(({"shift": shift} | row for row in selection.summary), KEYS), summary)
    write_table(selection.trials, trials)
    write_table(selection.subsets, subsets)
    write_table(selection.accuracies, accuracies)
    write_selections(selection.subsets, loaded.samples, dataset, selections)
