"""Which images an intervention changes, to what, and which real images are the reference."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.config.graph import Graph, Intervention
from shortcut_audit.data.samples import examples_of, in_source, in_target
from shortcut_audit.data.variables import Variable, values_of, variables_of

REFERENCE_IMAGES = 5000
# The name of an evaluation network's outputs for `real_rows`.
REAL = "real"


def new_values(
    samples: pd.DataFrame, graph: Graph, intervention: Intervention, split: str, seed: int
) -> pd.Series:
    """Returns the node's new value for each row of `split` that is changed."""
    random = np.random.default_rng(seed_for(seed, "intervention", intervention.key))
    name, shift = intervention.node, intervention.shift
    values, chosen = values_of(samples, graph)[name], samples["split"] == split
    if not shift:
        return other_values(variables_of(samples, graph)[name], values[chosen], random)
    source, trained = in_source(samples, shift), samples["split"] == "train"
    targets, rows = values[in_target(samples, shift) & trained], samples.index[source & chosen]
    if rows.empty or targets.empty or not (source & trained).any():
        raise AuditError(
            f"The shift {shift.key} has {len(rows)} source images in the {split} split, and "
            f"{(source & trained).sum()} source and {len(targets)} target images in the training "
            "split. The shift needs images of all three kinds: choose larger domains."
        )
    # Several target values are drawn as often as they occur.
    return pd.Series(random.choice(targets.to_numpy(), len(rows)), rows, values.dtype)


def other_values(variable: Variable, values: pd.Series, random: np.random.Generator) -> pd.Series:
    """Samples for each known value one of the distinct `values` in another class or bin."""
    bins = variable.bins(values, values).dropna()
    if bins.nunique() < 2:
        raise AuditError(
            f"The node {variable.name} has too few values among the evaluated images to be set to "
            "another value. Add data, or leave the node out of counterfactuals.interventions."
        )
    sampled, distinct = values[bins.index].copy(), values[bins.index].drop_duplicates()
    for code, rows in bins.groupby(bins).groups.items():
        sampled[rows] = random.choice(distinct[bins[distinct.index] != code].to_numpy(), len(rows))
    return sampled


def reference_rows(samples: pd.DataFrame, intervention: Intervention) -> tuple[pd.Index, pd.Index]:
    """Returns training images like the factual ones, and like the intended counterfactuals."""
    shift, trained = intervention.shift, samples["split"] == "train"
    domains = (in_source(samples, shift), in_target(samples, shift)) if shift else (True, True)
    before, after = (
        examples_of(samples[trained & in_domain], REFERENCE_IMAGES) for in_domain in domains
    )
    return before.index, after.index


def real_rows(samples: pd.DataFrame, interventions: Iterable[Intervention], split: str) -> pd.Index:
    """Returns all rows that generated images are compared with, in ascending order."""
    wanted = samples["split"] == split
    for intervention in interventions:
        for rows in reference_rows(samples, intervention):
            wanted[rows] = True
    return samples.index[wanted]
