"""Decides whether each generator's counterfactuals may stand in for a shift's target."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.stress.outputs import Predictions
from shortcut_audit.audits.stress.scores import Resampling
from shortcut_audit.audits.stress.trust import KEYS, Checker, attribute_drifts
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.graph import Graph
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import target_is_labelled
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.variables import values_of
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT, Store, distances_l1
from shortcut_audit.generators.validity.effectiveness import effectiveness


def main(
    shift: Shift,
    graph: Graph,
    seed: int,
    samples: Path,
    images: Path,
    stores: Sequence[Path],
    quality: Path,
    predictions: Path,
    artefacts: Path,
    checks: Path,
) -> None:
    table, quality_table, places = map(read_table, (samples, quality, artefacts))
    array, read = open_images(images), Predictions(predictions_in(predictions), table, shift)
    source, target = read(SOURCE_TEST), read(REAL_TARGET)
    values, knows_target = (
        values_of(table, graph)[table["split"] == "test"],
        target_is_labelled(table, shift),
    )
    checker, rows = Checker(Resampling.of(table, seed), source.samples), []
    for store in map(Store.from_path, stores):
        name, originals = store.generator, (array[row] for row in store.rows())
        generator_quality = quality_table[
            (quality_table["shift"] == shift.key) & (quality_table["generator"] == name)
        ]
        generated, real = (
            places[m] for m in (places["generator"] == name, places["generator"].isna())
        )
        check_rows = [
            effectiveness(generator_quality),
            checker.composition(distances_l1(store.images(NULL_EDIT), originals)),
            *checker.label(source, read(COUNTERFACTUAL, name), target, knows_target),
            *attribute_drifts(generator_quality, quality_table, values),
            *checker.artefacts(generated, real),
        ]
        rows += [row | {"shift": shift.key, "generator": name} for row in check_rows]
    write_table(summary_table(rows, KEYS), checks)
