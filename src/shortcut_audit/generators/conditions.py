"""The conditions that every evaluation network is shown: real images, and all generated ones."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.generators.interventions import REAL, real_rows
from shortcut_audit.generators.store import Store


def stored_condition(
    store: Store,
    name: str,
    images: NDArray[np.uint8],
    originals: NDArray[np.uint8],
    zooms: NDArray[np.float32] | None = None,
) -> Condition:
    """`images` is the array at the network's size, and `originals` is the study's array."""
    rows = store.rows(name)
    return Condition(
        images, rows, StoredCounterfactuals(store.images(name), originals, rows, zooms)
    )


def evaluation_conditions(
    samples: pd.DataFrame,
    interventions: Sequence[Intervention],
    split: str,
    stores: Iterable[Store],
    images: NDArray[np.uint8],
    originals: NDArray[np.uint8],
) -> Iterator[tuple[str, Condition]]:
    yield REAL, Condition(images, real_rows(samples, interventions, split).to_numpy())
    for store in stores:
        for name in store.names:
            yield store.key(name), stored_condition(store, name, images, originals)
