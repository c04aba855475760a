"""Chooses what is explained. Each case is a held-out image, a target class and a noise draw."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from shortcut_audit.audits.explanations.config import CaseSelection, Pairs
from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.data.samples import class_names, examples_of, labelled

# Realism is measured on at most this many images, since its time grows with their square.
REFERENCE_IMAGES = 1000
# The networks' outputs for the explained images are stored under this name, beside the runs'.
ORIGINALS = "originals"
# Their outputs for the images of `reference_rows` are stored under this name.
REFERENCE = "reference"


def case_table(samples: pd.DataFrame, settings: CaseSelection) -> pd.DataFrame:
    """Returns a row for each case. The draws of one image and target are adjacent.

    `row` is the image's position in the study's array, and `image` is its position among the images
    that are explained.
    """
    classes, held_out, parts = class_names(samples), labelled(samples, settings.split), []
    for (source, target), name in _named_pairs(settings.pairs, classes).items():
        rows = examples_of(held_out[held_out["class_name"] == source], settings.images)
        if rows.empty:
            raise AuditError(
                f"The split {settings.split!r} has no image of the class {source!r} to explain. "
                "Name the other classes as the `source` of explanations.pairs."
            )
        rows = rows[["sample_id", "group_id", "split", "label"]].reset_index(names="row")
        keys = {"source": source, "target": target, "target_label": classes.index(target)}
        parts.append(rows.assign(**keys, pairs=pd.Series(name, rows.index, dtype="str")))
    cases = pd.concat(parts).merge(pd.DataFrame({"draw": range(settings.draws)}), how="cross")
    names = [cases[key].astype(str) for key in ("target_label", "draw")]
    return cases.assign(
        case=cases["sample_id"].str.cat(names, sep="-"), image=pd.factorize(cases["row"])[0]
    )


def reference_rows(samples: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """Chooses real images of the target classes.

    The training images are the reference for realism. The held-out images give its floor.
    """
    targets = cases["target"].unique()
    real = labelled(samples[samples["class_name"].isin(targets)], "train", cases["split"].iloc[0])
    shuffled = examples_of(real, len(real))
    return shuffled.groupby(["split", "class_name"]).head(max(2, REFERENCE_IMAGES // len(targets)))


def _named_pairs(pairs: Sequence[Pairs], classes: list[str]) -> dict[tuple[str, str], str | None]:
    """Maps each pair of classes to the name of the first entry that has it."""
    named: dict[tuple[str, str], str | None] = {}
    for entry in pairs:
        sources, targets = entry.source or classes, entry.target or classes
        for name in [*sources, *targets]:
            if name not in classes:
                raise AuditError(
                    f"explanations.pairs names the class {name!r}.{suggestion(name, classes)} "
                    f"Allowed: {listing(classes)}."
                )
        entry_pairs = [pair for pair in product(sources, targets) if pair[0] != pair[1]]
        if not entry_pairs:
            raise AuditError(
                f"explanations.pairs leads from {sources[0]!r} to itself. Name another target."
            )
        if set(entry_pairs) <= set(named):
            raise AuditError(
                "An entry of explanations.pairs has only pairs that earlier entries have taken. "
                "Put it before the wider entry."
            )
        for pair in entry_pairs:
            named.setdefault(pair, entry.name)
    return named
