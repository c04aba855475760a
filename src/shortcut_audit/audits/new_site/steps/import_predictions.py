"""Takes the scores of the reference and of the new site from a model's table of predictions."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.audits.new_site.domains import scored_rows
from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.tables import IncompleteError, listed_probabilities


def main(site: Site, model: Definition, source: Source, samples: Path, predictions: Path) -> None:
    table = read_table(samples)
    rows, scores = scored_rows(table, site), pd.DataFrame(columns=["sample_id"])
    # The review needs no score for an image without a label, so a table may lack them.
    with suppress(IncompleteError):
        if len(rows):
            scores = predictions_table(rows, listed_probabilities(model, table, rows, source))
    write_predictions(scores, predictions)
