"""What any finished model's scores must satisfy: they vary, fit the classes, and are as known."""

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

# Beyond this, a probability is as good as 0 or 1.
CERTAIN = 1e-4
# In log odds: around 0.5, this is from 0.49 to 0.51.
LEAST_SPREAD = 0.08


def require_varied(name: str, probabilities: Floats, certain: float = CERTAIN) -> None:
    bounded, rest = (own.clip(min=certain) for own in (probabilities, 1 - probabilities))
    if np.ptp(np.log(bounded / rest), axis=0).max() < LEAST_SPREAD:
        raise AuditError(
            f"The model {name} gives all images nearly the same probabilities, "
            f"{probabilities.mean(axis=0).round(3).tolist()}, so it would look perfectly robust. "
            "Check its weights, and its `input`: `mean` and `std` are for pixels from 0 to 1."
        )


def require_order(name: str, rows: pd.DataFrame, probabilities: Floats, classes: list[str]) -> None:
    """For outputs without names. Of two classes, a shortcut alone can turn the ranking round."""
    known = rows["label"].notna().to_numpy()
    if len(classes) > 2 and (
        order := better_order(labels_of(rows[known]), probabilities[known], classes)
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


def reproduced(model: Definition, rows: pd.DataFrame, ours: Floats) -> pd.DataFrame:
    """With two classes, a known score may be that of the second alone."""
    gaps = []
    for (path, known), own in zip(model.known.items(), ours, strict=True):
        own = own[1:] if (len(known), len(own)) == (1, 2) else own
        if len(own) != len(known) or np.abs(own - known).max() > model.tolerance:
            raise AuditError(
                f"The model {model.name} should give {known} for {path}, and gives "
                f"{own.round(4).tolist()}. Check `resize`, `interpolation`, `mean` and `std` in "
                "its `input`, or name your own `transform` there. Then check its `head`, and the "
                "order of dataset.classes."
            )
        gaps.append(np.abs(own - known).max())
    return rows[["sample_id"]].assign(difference=np.array(gaps, dtype=float))
