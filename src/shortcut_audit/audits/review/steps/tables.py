"""The review's steps that run no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.protocol import CasePictures
from shortcut_audit.audits.review.cases import COLUMNS, published, shown_scores
from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.counterfactuals import (
    CounterfactualValidator,
    counterfactual_levels,
    usable_pairs,
)
from shortcut_audit.audits.review.results import CHECK_KEYS, Fold
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.predictions import CLEAN, scores_in
from shortcut_audit.core.storage import PredictionTables
from shortcut_audit.core.summaries import Row, summary_table, typed_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.columns import TrainedOn
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.data.leaks import leaked, seen_in_training
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.tables import table_classifier


@dataclass(frozen=True)
class ImportedTable:
    predictions: PredictionTables
    known: pd.DataFrame
    threshold_doubt: str


def import_predictions(model: Definition, source: Source, cohort: Cohort) -> ImportedTable:
    classifier = table_classifier(model, cohort, source)
    predictions = {CLEAN: classifier.predictions(cohort)}
    return ImportedTable(predictions, classifier.known, classifier.threshold_doubt)


def find_leaks(
    source: Source, training: TrainedOn | None, held_out: bool, rows: pd.DataFrame, cohort: Cohort
) -> pd.DataFrame:
    """Lists the samples whose patient or image an external model was trained or validated on."""
    samples = cohort.samples
    is_listed = seen_in_training(samples, source, training) if training else False

    def leaking(is_marked: pd.Series) -> pd.Series:
        # An image that could not be read still shows that its patient was trained on.
        groups = rows["group_id"][is_marked & (not held_out)]
        is_seen = samples["sample_id"].isin(rows["sample_id"][rows["group_id"].isin(groups)])
        return leaked(samples, cohort.duplicates, is_seen | is_listed)

    was_fitted = leaking(rows["_trained"] & rows["split"].str.startswith("train"))
    return samples[["sample_id", "split"]].assign(was_fitted=was_fitted)[leaking(rows["_trained"])]


def check_counterfactuals(
    specs: list[CounterfactualSpec], seed: int, cohort: Cohort, counterfactuals: Sequence[Path] = ()
) -> pd.DataFrame:
    """`counterfactuals` has folders that end in <attribute>/<fold>."""
    cases, rows = EvaluationSet.of(cohort, cohort.tasks[0], seed, []), list[Row]()
    for spec in specs:
        folders = (own for own in counterfactuals if own.parent.name == spec.attribute)
        folds = list(map(Fold.from_path, folders))
        levels = list(counterfactual_levels(cohort.samples, spec).categories)
        rows += CounterfactualValidator(cases, spec, levels, folds).checks()
    return summary_table(rows, CHECK_KEYS)


def join_cases(parts: pd.DataFrame | None = None) -> pd.DataFrame:
    """Joins the models' cases. Without a review, the table has no rows."""
    return typed_table((), COLUMNS) if parts is None else published(parts)


def list_counterfactuals(
    cohort: Cohort,
    checks: pd.DataFrame,
    counterfactuals: Sequence[Path],
    edited: Mapping[str, PredictionTables],
) -> CasePictures:
    """Lists the counterfactuals that passed their checks, with each model's scores for them."""
    tables, images = [], []
    for folder in counterfactuals:
        name, fold = folder.parent.name, Fold.from_path(folder)
        listed, usable = fold.tables["rows"], usable_pairs(checks, name)
        for stem, level in fold.tables["levels"].to_numpy():
            partners = {other for pair in usable if level in pair for other in pair} - {level}
            rows = listed[listed[stem]].reset_index(drop=True)
            rows = rows[rows["level"].isin(partners)]
            table = rows[["row"]].assign(caption=f"As if with {name} {level}")
            for model, predictions in edited.items():
                scored = predictions[f"redrawn/{name}/{stem}"]
                scores = pd.Series(shown_scores(scores_in(scored)), cohort.rows_of(scored))
                table[f"score:{model}"] = table["row"].map(scores)
            tables.append(table)
            images.append(fold.images[stem][rows.index])
    if not tables:
        return CasePictures(pd.DataFrame(columns=["row", "caption"]), np.empty(0, np.uint8))
    return CasePictures(pd.concat(tables), np.concatenate(images))
