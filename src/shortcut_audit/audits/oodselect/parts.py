"""Splits a zoo into the models that fit a subset, tune the search, and are reported on.

Checkpoints of one run are near copies, so a run is never divided.
"""

import pandas as pd

from shortcut_audit.audits.oodselect.objective import probit
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.seeds import seed_for

PARTS = ("fit", "tune", "test")
PART_CYCLE = ("fit", "fit", "fit", "tune", "test")
FEWEST_RUNS = 5
# A standard deviation on the probit scale: 0.7 points around 70%, and 0.2 around 95%.
LEAST_SPREAD = 0.02


def parts_of(models: pd.DataFrame, split_by: str, seed: int) -> pd.Series:
    if split_by == "family":
        return _by_family(models, seed)
    return _supplied(models) if "split" in models else _round_robin(models, PART_CYCLE, seed)


def obstacle(models: pd.DataFrame) -> str | None:
    """Returns why a correlation across these models would mean nothing, or None."""
    for part in PARTS:
        in_part = models[models["split"] == part]
        if (runs := in_part["run_id"].nunique()) < FEWEST_RUNS:
            return (
                f"the zoo has too few models: {runs} of its {models['run_id'].nunique()} runs are "
                f"in the part '{part}', and each part needs {FEWEST_RUNS}. Train more runs"
            )
    for part in PARTS:
        accuracy = models.loc[models["split"] == part, "id_accuracy"]
        if probit(accuracy.to_numpy()).std() < LEAST_SPREAD or accuracy.std() < 0.001:
            return (
                f"the source accuracies barely differ: in the part '{part}' they run from "
                f"{accuracy.min():.1%} to {accuracy.max():.1%}. Add other networks or earlier "
                "checkpoints"
            )
    return None


def _supplied(models: pd.DataFrame) -> pd.Series:
    parts = models["split"].astype("str")
    if unknown := sorted(set(parts.fillna("")) - set(PARTS)):
        raise AuditError(
            f"The models' split has the values {listing(unknown)}. Use {listing(PARTS)}, or "
            "remove the column."
        )
    counts = parts.groupby(models["run_id"]).nunique()
    if len(divided := counts.index[counts > 1]):
        raise AuditError(
            f"The models' split divides the runs {listing(divided, 5)}, so near copies would fit "
            "and test a subset. Keep each run in one part, or remove the column."
        )
    return parts


def _round_robin(models: pd.DataFrame, order: tuple[str, ...], seed: int) -> pd.Series:
    """Assigns the runs to the parts in turn, family after family, so each part has each family."""
    runs = models.drop_duplicates("run_id")
    families = runs.get("family", pd.Series("", runs.index)).astype("str").fillna("")
    draws = (seed_for(seed, "part", name) for name in runs["run_id"])
    ordered = sorted(zip(families, draws, runs["run_id"], strict=True))
    return models["run_id"].map(
        {name: order[position % len(order)] for position, (_, _, name) in enumerate(ordered)}
    )


def _by_family(models: pd.DataFrame, seed: int) -> pd.Series:
    if "family" not in models or models["family"].isna().any() or models["family"].nunique() < 2:
        raise AuditError(
            "A split by family needs two families or more, and a family for every model. Add "
            "another architecture, or split by run."
        )
    names = sorted(models["family"].unique(), key=lambda name: seed_for(seed, "part", str(name)))
    held = max(1, round(len(names) / len(PART_CYCLE)))
    tested, tuning = (models["family"].isin(names[n * held : (n + 1) * held]) for n in (0, 1))
    if len(names) > 2:
        return pd.Series("fit", models.index).mask(tuning, "tune").mask(tested, "test")
    return _round_robin(models[tuning], PART_CYCLE[:-1], seed).reindex(models.index).fillna("test")
