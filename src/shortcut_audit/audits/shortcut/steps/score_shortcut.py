"""Summarises the marker-injection benchmark."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.shortcut import comparisons as between
from shortcut_audit.audits.shortcut.energy import energy_scores
from shortcut_audit.audits.shortcut.runs import KEYS, Run, Scores, score_rows
from shortcut_audit.audits.shortcut.scores import epoch_scores, shortcut_scores, validation_score
from shortcut_audit.audits.shortcut.states import states_table
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import CLEAN, marked_name, read_probabilities
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.injection import marked_label


def main(
    runs: list[Run],
    pairs: list[tuple[str, str]],
    marked_class: str | None,
    seed: int,
    samples: Path,
    predictions: Sequence[Path],
    maps: Sequence[Path],
    tracks: Sequence[Path],
    summary: Path,
    epochs: Path,
    comparisons: Path,
    states: Path,
) -> None:
    table = read_table(samples)
    label = marked_label(class_names(table), marked_class)
    test, validation = labelled(table, "test"), labelled(table, "val")
    on_test, on_validation = (Bootstrap(part["group_id"], seed) for part in (test, validation))
    final: dict[Run, Scores] = {}
    by_epoch: dict[Run, Scores] = {}
    state_tables = []
    for run, folder, mapped, track in zip(runs, predictions, maps, tracks, strict=True):
        files = [folder / f"{name}.csv" for name in (CLEAN, marked_name(run.marker))]
        clean, marked = (read_probabilities(file, test) for file in files)
        energies, tracked = (
            read_table(path).query("marker == @run.marker", local_dict={"run": run})
            for path in (mapped / "energies.parquet", track)
        )
        unmarked = read_probabilities(files[0], validation)
        final[run] = {
            **shortcut_scores(test, clean, marked, label, on_test),
            "auc_val": validation_score(validation, unmarked, on_validation),
            **energy_scores(test, energies, label, on_test),
        }
        for epoch, scores in epoch_scores(test, tracked, label, on_test).items():
            by_epoch[run._replace(epoch=epoch)] = scores
        keys = {key: run.columns[key] for key in KEYS}
        state_tables.append(
            states_table(test, decisions(clean), decisions(marked), label).assign(**keys)
        )
    write_table(summary_table(score_rows(final, seed), KEYS), summary)
    write_table(summary_table(score_rows(by_epoch, seed), KEYS | {"epoch": "Int64"}), epochs)
    write_table(
        summary_table(between.comparison_rows(final, pairs, seed), between.KEYS), comparisons
    )
    write_table(pd.concat(state_tables), states)
