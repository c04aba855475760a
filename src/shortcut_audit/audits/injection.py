"""Chooses the training and validation images that carry the marker."""

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.samples import class_names, labelled


def marked_label(classes: list[str], marked_class: str | None) -> int:
    """The class that the marker stands for: the last one, unless the study names another."""
    if marked_class is None:
        return len(classes) - 1
    if marked_class not in classes:
        raise AuditError(
            f"shortcut.marked_class is {marked_class!r}.{suggestion(marked_class, classes)} "
            f"Allowed: {listing(classes)}."
        )
    return classes.index(marked_class)


def inject(
    samples: pd.DataFrame, inject_p: int, marked_class: str | None, seed: int
) -> pd.DataFrame:
    """A row a sample, with `marked`. An image marked at one rate is marked at all higher ones."""
    label = marked_label(class_names(samples), marked_class)
    injection = samples[["sample_id", "split", "label"]].assign(marked=False)
    for split in ("train", "val"):
        rows = labelled(samples, split)
        lots = rows.loc[rows["label"] == label, "sample_id"].map(
            lambda sample: seed_for(seed, "injection", sample)
        )
        chosen = lots.sort_values().index[: round(len(lots) * inject_p / 100)]
        injection.loc[chosen, "marked"] = True
    return injection
