"""Turns the stored outputs of a zoo's runs into its matrix of right and wrong answers."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.oodselect.assembly import assemble
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.domains import held_out
from shortcut_audit.study.shifts import Shift
from shortcut_audit.study.zoo import Zoo


def main(shift: Shift, settings: Zoo, samples: Path, shards: Sequence[Path], zoo: Path) -> None:
    assemble(settings, shards, *held_out(read_table(samples), shift)).save(zoo)
