"""Turns the zoo's prediction files into its matrix of right and wrong answers."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.oodselect.runs import plan_run
from shortcut_audit.audits.oodselect.zoo import assemble, held_out
from shortcut_audit.core.tables import read_table
from shortcut_audit.study.oodselect import Zoo
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift, settings: Zoo, seed: int, samples: Path, predictions: Sequence[Path], zoo: Path
) -> None:
    runs = [
        (plan_run(number, settings.recipe, seed), folder)
        for numbers, folder in zip(settings.shards, predictions, strict=True)
        for number in numbers
    ]
    assemble(runs, *held_out(read_table(samples), shift)).save(zoo)
