"""Drafts a study from a table of predictions."""

import re
from pathlib import Path

import pandas as pd

from shortcut_audit.cli.drafting.finding import Section
from shortcut_audit.cli.drafting.roles import ATTRIBUTE_WORDS, MAX_CATEGORIES, table_settings
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.text import fold
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.tables.columns import columns_by_name
from shortcut_audit.data.tables.reading import read_metadata

SCORE_WORDS = re.compile(r"^p(_|\d|$)|score|prob|pred|logit|conf|output|risk|y_?hat")


def predictions_entry(file: Path, names: list[str]) -> Section:
    """`names` are the dataset's classes or tasks."""
    scores = _score_columns(read_metadata(file))
    chosen = list(scores)
    if order := names and columns_by_name(names, chosen):
        chosen = [chosen[place] for place in order]
    elif len(chosen) > 1:
        shares = [name for name in chosen if scores[name].between(0, 1).all()] or chosen
        is_softmax = len(shares) == len(names)
        if not is_softmax and len(shares) > 1:
            raise AuditError(
                f"{file} has the scores {listing(shares)}, and the classes or tasks are "
                f"{listing(names)}. Keep the columns of one model, and name each after its class."
            )
        chosen = shares
    if len(chosen) == 1 and "conf" in fold(chosen[0]) and scores[chosen[0]].min() >= 0.5:
        raise AuditError(
            f"{chosen[0]!r} is never under 0.5, so it is the confidence in the predicted class. "
            "Add a column with the probability of the positive class, and remove this one."
        )
    are_shares = scores[chosen].stack().dropna().between(0, 1 + 1e-6).all()
    entry = {"name": "model", "predictions": str(file), "head": chosen}
    return entry | {"output": "probabilities" if are_shares else "logits"}


def dataset_of(file: Path) -> Section:
    """The dataset of a table that has the labels and the attributes beside the scores."""
    table = read_metadata(file)
    numbers = _score_columns(table)
    scores = list(numbers)
    # A column of decisions is the model's, and neither a label nor an attribute.
    own = [name for name in table if name in scores or SCORE_WORDS.search(fold(name))]
    settings = table_settings(table.drop(columns=own), "")
    classes = table.get(settings["columns"].get("label"), pd.Series("", table.index))
    settings["attributes"] = {
        key: name
        for key, name in settings["attributes"].items()
        if key in ATTRIBUTE_WORDS or not _follows_from(table[name], numbers, classes)
    }
    labels = [name for name in table if name not in own and columns_by_name([name], scores)]
    if len(labels) > 1 and "classes" not in settings:
        attributes = {k: v for k, v in settings["attributes"].items() if v not in labels}
        settings |= {"tasks": labels, "attributes": attributes}
    elif separator := settings.get("label_separator"):
        cells = table[settings["columns"]["label"]].unique()
        findings = sorted({item for cell in cells for item in items_of(cell, separator)})
        settings["tasks"] = [name for name in findings if columns_by_name([name], scores)]
    return {"format": "table", "root": str(file.parent), "metadata": file.name, **settings}


def _follows_from(cells: pd.Series, scores: pd.DataFrame, classes: pd.Series) -> bool:
    """Whether a column is the model's own doing, as its decision or `correct` is.

    Within each class, such a column changes at one threshold, or with the likeliest class.
    """
    if cells.groupby(classes).nunique().max() == 1:
        return False  # It follows from the label, and may be a confounder.
    by_score = cells[scores.iloc[:, -1].sort_values().index].groupby(classes)
    changes = by_score.agg(lambda own: (own != own.shift()).sum() - own.nunique())
    likeliest = scores.fillna(0).idxmax(axis=1)
    return changes.max() == 0 or cells.groupby([classes, likeliest]).nunique().max() == 1


def _score_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of fractions, as numbers. Where some are named like scores, only those count."""
    numbers = table.apply(lambda cells: pd.to_numeric(cells.str.replace(",", "."), "coerce"))
    is_filled = numbers.count() >= 0.9 * (table != "").sum()
    fractions = numbers.loc[:, is_filled & (numbers.fillna(0) % 1).any()].astype(float)
    named = [name for name in fractions if SCORE_WORDS.search(fold(name))]
    varied = fractions.loc[:, fractions.nunique() > min(MAX_CATEGORIES, len(table) / 4)]
    shares = [name for name in varied if varied[name].dropna().between(0, 1).all()]
    if not (named or shares):
        raise AuditError(
            f"None of the columns {listing(table.columns)} looks like a model's probabilities or "
            "logits. Divide percentages by 100. If this is the table of a folder of images, name "
            "the folder, and the table with --table."
        )
    return fractions[named or shares]
