"""Turns the stored outputs of a zoo's runs into its matrix of right and wrong predictions."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.oodselect.files.shards import assemble
from shortcut_audit.audits.oodselect.files.zoos import write_zoo
from shortcut_audit.audits.oodselect.zoo_config import Zoo
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out


def main(shift: Shift, settings: Zoo, samples: Path, shards: Sequence[Path], zoo: Path) -> None:
    write_zoo(assemble(settings, shards, *held_out(read_table(samples), shift)), zoo)
