"""Fits a new last layer to a model's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shortcut_audit.audits.repair.cells import Cells
from shortcut_audit.core.metrics import Floats, Integers

# This share of the mean spread is added, or a feature that is nearly always zero would blow up.
LEAST_SPREAD = 0.01


@dataclass(frozen=True)
class Head:
    """A row of weights and a bias for each class."""

    weights: Floats
    biases: Floats

    def __call__(self, features: NDArray[np.floating]) -> Floats:
        return features @ self.weights.T + self.biases


@dataclass(frozen=True)
class Pairs:
    """The features of two versions of the images at the positions `rows`."""

    name: str
    rows: Integers
    before: NDArray[np.floating]
    after: NDArray[np.floating]

    def among(self, mask: NDArray[np.bool_]) -> "Pairs":
        """Its rows are then positions among the masked images."""
        kept = mask[self.rows]
        rows = mask.cumsum()[self.rows[kept]] - 1
        return Pairs(self.name, rows, self.before[kept], self.after[kept])


def fitted_head(
    features: NDArray[np.floating],
    cells: Cells,
    penalty: float,
    erasure: float = 0,
    pairs: Sequence[Pairs] = (),
) -> Head:
    """A logistic regression on the untied images, with `penalty` on its standardised weights.

    It also pays `erasure` times the squared change of its logits from level to level within a
    class, and between the versions of each pair. That is a smooth form of removing the directions.
    """
    centre, spreads = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
    spreads = spreads + LEAST_SPREAD * spreads.mean() + 1e-12
    standard = (features - centre) / spreads
    changes = [_level_shifts(standard, cells)]
    changes += ((p.after - p.before) / spreads / len(p.rows) ** 0.5 for p in pairs if len(p.rows))
    # Shrinking the features along the changes turns both penalties into an ordinary one.
    _, sizes, directions = np.linalg.svd(np.vstack(changes), full_matrices=False)
    lost = 1 - (1 + erasure / penalty * sizes**2) ** -0.5

    def shrunk(table: Floats) -> Floats:
        return table - (table @ directions.T * lost) @ directions

    rows = np.concatenate([np.arange(len(cells)), *(pair.rows for pair in pairs)])
    table = np.vstack([standard, *((pair.after - centre) / spreads for pair in pairs)])
    weights = cells.weights[rows] / cells.weights[rows].sum()
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=1 / (penalty * len(rows)), max_iter=200)
        model.fit(shrunk(table), cells.labels[rows], len(rows) * weights)
    signs = [[-0.5], [0.5]] if len(cells.classes) == 2 else 1
    slopes = signs * shrunk(model.coef_) / spreads
    return Head(slopes, (signs * model.intercept_[:, None])[:, 0] - slopes @ centre)


def _level_shifts(standard: Floats, cells: Cells) -> Floats:
    """How the features differ by level. The class is a covariate, or its signal would go too."""
    classes = np.eye(len(cells.classes))[cells.labels]
    levels = [
        own.codes == code for own in cells.levels.values() for code in range(len(own.categories))
    ]
    if not levels:
        return np.zeros((1, standard.shape[1]))
    indicators = np.column_stack(levels).astype(float)
    residuals = indicators - classes @ np.linalg.lstsq(classes, indicators)[0]
    # Each level is compared with all other images, so two levels give one shift twice.
    return residuals.T @ standard / (residuals**2).sum(axis=0).clip(min=1e-9)[:, None] / 2**0.5
