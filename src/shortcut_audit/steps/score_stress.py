"""Summarises the models of one shift on counterfactuals and on the real target."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from shortcut_audit.audits.stress import KEYS, Scored, stress_scores
from shortcut_audit.core.predictions import read_probabilities
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import labelled
from shortcut_audit.data.tasks import tested_domains
from shortcut_audit.generators.store import TESTS
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
    runs: list[dict[str, Any]],
    generators: list[str],
    seed: int,
    samples: Path,
    predictions: Sequence[Path],
    summary: Path,
) -> None:
    source, target = (labelled(d, "test") for d in tested_domains(read_table(samples), shift))
    tests = [
        ("source", None, source, "source.csv"),
        ("real", None, target, "real.csv"),
        *((t, g, source, f"{t}-{g}.csv") for g, t in product(generators, TESTS)),
    ]
    rows = []
    for keys, folder in zip(runs, predictions, strict=True):
        baseline, *others = (
            Scored(test, generator, part, read_probabilities(folder / name, part))
            for test, generator, part, name in tests
        )
        rows += [keys | {"shift": shift.key} | row for row in stress_scores(baseline, others, seed)]
    write_table(summary_table(rows, KEYS), summary)
