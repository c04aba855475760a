"""Checks that an external model's scores vary, fit the classes, and match the known scores."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.orders import better_order
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.samples import labels_of
from shortcut_audit.models.external.config import Definition

# A probability this near to 0 or 1 is as good as 0 or 1.
PROBABILITY_FLOOR = 1e-4
# Around 0.5, this spread in log odds runs from 0.49 to 0.51.
MIN_LOG_ODDS_SPREAD = 0.08


def require_varied(name: str, probabilities: Floats, floor: float = PROBABILITY_FLOOR) -> None:
    bounded, complement = (values.clip(min=floor) for values in (probabilities, 1 - probabilities))
    if np.ptp(np.log(bounded / complement), axis=0).max() < MIN_LOG_ODDS_SPREAD:
        raise AuditError(
            f"The model {name} gives all images nearly the same probabilities, "
            f"{probabilities.mean(axis=0).round(3).tolist()}, so it would look perfectly robust. "
            "Check its weights, and its `input`: `mean` and `std` are for pixels from 0 to 1."
        )


def require_order(name: str, rows: pd.DataFrame, probabilities: Floats, classes: list[str]) -> None:
    """Checks the order of outputs that have no names.

    Two classes are not checked, because a shortcut alone can reverse their ranking.
    """
    is_labelled = rows["label"].notna().to_numpy()
    if len(classes) > 2 and (
        order := better_order(labels_of(rows[is_labelled]), probabilities[is_labelled], classes)
    ):
        raise AuditError(
            f"The model {name} does not name its outputs, so they are taken in the order of the "
            f"classes, {listing(classes, 30)}. {order} List dataset.classes in the model's order, "
            "or give the output for each class as its `head`."
        )


def known_rows(model: Definition, samples: pd.DataFrame) -> NDArray[np.intp]:
    if not model.known:
        return np.empty(0, np.intp)
    paths = pd.Series(list(model.known), dtype="str")
    rows = positions_of(paths, samples["path"], Path(f"{model.name}.known"), names_suffice=True)
    if (rows < 0).any():
        raise AuditError(
            f"The known scores of {model.name} name {listing(paths[rows < 0], 3)}, which is not "
            f"one image among the samples. Their paths are like {listing(samples['path'], 1)}."
        )
    return rows


def reproduced(model: Definition, rows: pd.DataFrame, probabilities: Floats) -> pd.DataFrame:
    """Checks the probabilities against the known scores, and returns the differences.

    With two classes, a known score may be the probability of the second class alone.
    """
    differences = []
    for (path, known), computed in zip(model.known.items(), probabilities, strict=True):
        computed = computed[1:] if (len(known), len(computed)) == (1, 2) else computed
        if len(computed) != len(known) or np.abs(computed - known).max() > model.tolerance:
            raise AuditError(
                f"The model {model.name} should give {known} for {path}, and gives "
                f"{computed.round(4).tolist()}. Check `resize`, `interpolation`, `mean` and `std` "
                "in its `input`, or name your own `transform` there. Then check its `head`, and "
                "the order of dataset.classes."
            )
        differences.append(np.abs(computed - known).max())
    return rows[["sample_id"]].assign(difference=np.array(differences, dtype=float))
