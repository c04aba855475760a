"""Summarises what a shift's judge makes of each generator's images."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.counterfactuals import KEYS, mean_over, taken_for_target
from shortcut_audit.core.predictions import read_probabilities
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.tasks import tested_domains
from shortcut_audit.generators.store import Store
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
    generators: list[str],
    seed: int,
    samples: Path,
    predictions: Path,
    stores: Sequence[Path],
    summary: Path,
) -> None:
    source, target = tested_domains(read_table(samples), shift)
    keys = {"shift": shift.key, "intervention": shift.attribute, "attribute": shift.attribute}
    rows = []
    for generator, store in zip(generators, map(Store, stores), strict=True):
        judged = {
            "accuracy": (source, f"counterfactual-{generator}.csv"),
            "accuracy_null_edit": (source, f"null_edit-{generator}.csv"),
            "accuracy_real": (target, "real.csv"),
        }
        scores = [
            taken_for_target(metric, part, read_probabilities(predictions / name, part), seed)
            for metric, (part, name) in judged.items()
        ]
        scores.append(mean_over("change_l1", source, store.table()["change_l1"], seed))
        rows += [keys | {"generator": generator} | score for score in scores]
    write_table(summary_table(rows, KEYS), summary)
