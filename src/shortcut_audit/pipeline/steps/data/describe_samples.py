"""Counts labels and losses, and measures how each attribute is tied to the label."""

import logging
from pathlib import Path

from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.association import KEYS, association_scores
from shortcut_audit.data.config.dataset import Origin, Source
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.intake import label_counts, loss_warning, uneven_losses

log = logging.getLogger(__name__)


def main(
    source: Source,
    categorical: list[str],
    seed: int,
    rows: Path,
    files: Path,
    samples: Path,
    labels: Path,
    losses: Path,
    summary: Path,
) -> None:
    table = read_table(rows)
    origins: dict[str, Origin] = {part.name: part for part in source.whole_parts} or {"": source}
    separators = {
        name: FORMATS[o.format].complete(o).label_separator for name, o in origins.items()
    }
    write_table(label_counts(table, separators), labels)
    lost = uneven_losses(table, read_table(files))
    if warning := loss_warning(lost):
        log.warning("%s", warning)
    write_table(lost, losses)
    associations = association_scores(read_table(samples), seed, categorical)
    write_table(summary_table(associations, KEYS), summary)
