"""Writes the case browser, with the heat maps and the review's counterfactuals."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.core.files import write_text
from shortcut_audit.core.storage import arrays_in, predictions_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.report.cases.browser import Browser, Pictures


def main(
    name: str,
    categorical: list[str],
    samples: Path,
    cases: Path,
    page: Path,
    scripts: Path,
    images: Path | None = None,
    checks: Path | None = None,
    maps: Sequence[Path] = (),
    counterfactuals: Sequence[Path] = (),
    edited: Sequence[Path] = (),
) -> None:
    table = read_table(samples)
    others = [pictures for folder in maps for pictures in _heat_maps(folder, class_names(table))]
    for folder in counterfactuals:
        assert checks
        others += _counterfactuals(folder, table, edited, read_table(checks))
    array = open_images(images) if images else np.empty(0, np.uint8)
    scripts.mkdir(exist_ok=True)
    for file, text in Browser(name, table, read_table(cases), array, others, categorical).files():
        write_text(text, page.parent / file)


def _heat_maps(folder: Path, classes: list[str]) -> Iterator[Pictures]:
    listed = read_table(folder / "rows.parquet")
    for (task, method, output), rows in listed.groupby(
        [listed["task"].fillna(""), "method", "output"]
    ):
        caption = f"{method}: the evidence for “{task or classes[output]}” is bright"
        images = arrays_in(folder)["images"][rows.index]
        yield Pictures(caption, pd.Index(rows["row"]), images, folder.name, task or None)


def _counterfactuals(
    folder: Path, samples: pd.DataFrame, edited: Sequence[Path], checks: pd.DataFrame
) -> Iterator[Pictures]:
    """Only the counterfactuals that passed their checks are shown."""
    name, listed = folder.parent.name, read_table(folder / "rows.parquet")
    doubts = where(checks, attribute=name).groupby(["reference", "level"])["doubt"].count()
    positions = pd.Index(samples["sample_id"]).get_indexer
    for stem, level in read_table(folder / "levels.parquet").to_numpy():
        partners = {other for pair in doubts.index[doubts == 0] if level in pair for other in pair}
        rows = listed[listed[stem]].reset_index(drop=True)
        rows, scores = rows[rows["level"].isin(partners - {level})], {}
        for own in edited:
            predictions = predictions_in(own)[f"redrawn/{name}/{stem}"]
            shares = predictions.filter(regex=r"^p_\d+$").set_axis(
                positions(predictions["sample_id"])
            )
            scores[own.parent.name] = shares["p_1"] if shares.shape[1] == 2 else shares.max(axis=1)
        images = arrays_in(folder)[stem][rows.index]
        yield Pictures(f"As if with {name} {level}", pd.Index(rows["row"]), images, scores=scores)
