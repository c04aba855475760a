"""Brings all features to one scale."""

from dataclasses import dataclass

import numpy as np

from shortcut_audit.audits.discovery.measurements import Measurements
from shortcut_audit.core.metrics import Integers
from shortcut_audit.models.features import Table

MOST_DEVIATIONS = 4


@dataclass(frozen=True)
class Scaler:
    """Standardises features, and tames the long tails of activations."""

    scales: Table
    centres: Table
    spreads: Table

    @classmethod
    def fitted(cls, measurements: Measurements, rows: Integers) -> "Scaler":
        table = measurements.table[rows]
        scales = np.abs(table[:, measurements.statistics.width :]).mean(axis=0) / 2 + 1e-9
        tamed = _tamed(table, scales)
        spreads = tamed.std(axis=0)
        return cls(scales, np.median(tamed, axis=0), np.where(spreads > 1e-5, spreads, np.inf))

    def __call__(self, table: Table) -> Table:
        standard = (_tamed(table, self.scales) - self.centres) / self.spreads
        return standard.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32)


def _tamed(table: Table, scales: Table) -> Table:
    plain = table.shape[1] - len(scales)
    return np.hstack([table[:, :plain], np.arcsinh(table[:, plain:] / scales)])
