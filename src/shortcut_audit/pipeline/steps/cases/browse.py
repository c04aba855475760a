"""Writes the case browser, with the heat maps and the review's counterfactuals."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.counterfactuals import (
    counterfactual_levels,
    counterfactual_name,
    usable_pairs,
)
from shortcut_audit.core.files import write_text
from shortcut_audit.core.folders import arrays_in, predictions_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.report.cases.browser import Browser, Pictures


def main(
    name: str,
    categorical: list[str],
    specs: dict[str, CounterfactualSpec],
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
        spec = specs[folder.parent.name]
        others += _counterfactuals(folder, table, spec, read_table(checks), edited)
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
    folder: Path,
    samples: pd.DataFrame,
    spec: CounterfactualSpec,
    checks: pd.DataFrame,
    edited: Sequence[Path],
) -> Iterator[Pictures]:
    """Only the counterfactuals that passed their checks are shown."""
    listed, usable = read_table(folder / "rows.parquet"), usable_pairs(checks, spec.attribute)
    positions = pd.Index(samples["sample_id"]).get_indexer
    for number, level in enumerate(counterfactual_levels(samples, spec).categories):
        stem, partners = (
            counterfactual_name(number),
            {n for pair in usable if level in pair for n in pair},
        )
        rows = listed[listed[stem]].reset_index(drop=True)
        rows = rows[rows["level"].isin(partners - {level})]
        scores = {}
        for own in edited:
            predictions = predictions_in(own)[f"redrawn/{spec.attribute}/{stem}"]
            shares = predictions.filter(regex=r"^p_\d+$").set_axis(
                positions(predictions["sample_id"])
            )
            scores[own.parent.name] = shares["p_1"] if shares.shape[1] == 2 else shares.max(axis=1)
        caption, images = f"As if with {spec.attribute} {level}", arrays_in(folder)[stem]
        yield Pictures(caption, pd.Index(rows["row"]), images[rows.index], scores=scores)
