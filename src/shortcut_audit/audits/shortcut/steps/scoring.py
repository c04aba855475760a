"""The steps of the marker benchmark that work on tables alone."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.audits.shortcut.energy import energy_scores
from shortcut_audit.audits.shortcut.scores import (
    Scores,
    epoch_scores,
    shortcut_scores,
    states_table,
    validation_score,
)
from shortcut_audit.audits.shortcut.summary import (
    COMPARISON_KEYS,
    KEYS,
    comparison_rows,
    score_rows,
)
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import CLEAN, marked_name, probabilities_in
from shortcut_audit.core.storage import Frames, PredictionTables
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.injection import inject as choose_marked
from shortcut_audit.edits.injection import marked_label


def inject(
    rates: Rates, marked_class: str | None, seed: int, samples: pd.DataFrame
) -> pd.DataFrame:
    """Chooses the images that carry the marker at one injection rate."""
    return choose_marked(samples, rates, marked_class, seed)


def score_shortcut(
    runs: list[Run],
    pairs: list[tuple[str, str]],
    marked_class: str | None,
    seed: int,
    samples: pd.DataFrame,
    predictions: Sequence[PredictionTables],
    energies: Sequence[Frames],
    tracks: Sequence[Path],
) -> Frames:
    """Summarises the benchmark. The `tracks` have a row for each epoch, so each is read in turn."""
    label = marked_label(class_names(samples), marked_class)
    test, validation = labelled(samples, "test"), labelled(samples, "val")
    on_test, on_validation = (Bootstrap(part["group_id"], seed) for part in (test, validation))
    final, by_epoch, states = dict[Run, Scores](), dict[Run, Scores](), []
    for run, predicted, mapped, track in zip(runs, predictions, energies, tracks, strict=True):
        clean = probabilities_in(predicted[CLEAN], test)
        marked = probabilities_in(predicted[marked_name(run.marker)], test)
        clean_validation = probabilities_in(predicted[CLEAN], validation)
        final[run] = {
            **shortcut_scores(test, clean, marked, label, on_test),
            "auc_val": validation_score(validation, clean_validation, on_validation),
            **energy_scores(test, where(mapped["energies"], marker=run.marker), label, on_test),
        }
        tracked = where(read_table(track), marker=run.marker)
        for epoch, scores in epoch_scores(test, tracked, label, on_test).items():
            by_epoch[run._replace(epoch=epoch)] = scores
        keys = {key: run.columns[key] for key in KEYS}
        states.append(states_table(test, decisions(clean), decisions(marked), label).assign(**keys))
    return {
        "summary": summary_table(score_rows(final, seed), KEYS),
        "epochs": summary_table(score_rows(by_epoch, seed), KEYS | {"epoch": "Int64"}),
        "comparisons": summary_table(comparison_rows(final, pairs, seed), COMPARISON_KEYS),
        "states": pd.concat(states),
    }
