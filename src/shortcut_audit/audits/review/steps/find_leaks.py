"""Lists the samples whose patient or image an external model was trained on."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.data.config.training_table import TrainedOn
from shortcut_audit.data.training_table import seen_in_training


def main(source: Source, training: TrainedOn, samples: Path, leaks: Path) -> None:
    table = read_table(samples)
    write_table(table.loc[seen_in_training(table, source, training), ["sample_id", "split"]], leaks)
