"""Where in each image a factor lies, if it lies in one place."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.audits.discovery.measurements import Measurements
from shortcut_audit.core.metrics import Floats, Integers

# So many peaks vote for a place, and two agree within this share of the image's side.
VOTERS, NEAR = 12, 0.14
# The gains in agreement that speak for a local factor, from weakly to beyond doubt.
HARDLY_LOCAL, LOCAL, CLEARLY_LOCAL = 0.07, 0.15, 0.2


@dataclass(frozen=True)
class Places:
    # Images x (row, column), as shares of the side.
    centres: Floats
    # The share of the vote that each image's place got.
    agreement: Floats

    def gain(self, present: NDArray[np.bool_]) -> float:
        """Peaks also gather on the anatomy, so images without the factor are the control."""
        return float(self.agreement[present].mean() - self.agreement[~present].mean())


def places_of(measurements: Measurements, effects: Floats) -> Places:
    """The peaks that the factor raises most vote. `effects` has an entry for each feature."""
    raised = effects[measurements.peak_columns]
    voters: Integers = np.argsort(-raised)[:VOTERS]
    weights, places = raised[voters].clip(min=1e-3) ** 2, measurements.places[:, voters] / 256
    near = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) < NEAR
    support, images = near * weights / weights.sum(), np.arange(len(places))
    votes = support[images, support.sum(axis=2).argmax(axis=1)]
    agreement = votes.sum(axis=1)
    return Places((votes[:, :, None] * places).sum(axis=1) / agreement[:, None], agreement)
