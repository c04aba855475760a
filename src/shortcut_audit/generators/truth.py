"""The phantom's true counterfactuals, with which learned ones can be compared."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.workspace import progress
from shortcut_audit.data.config.dataset import Phantom, Pixels
from shortcut_audit.data.images.fitting import fit
from shortcut_audit.data.phantom.cases import case_at
from shortcut_audit.data.phantom.render import render


def true_counterfactuals(
    paths: pd.Series, changed: pd.DataFrame, phantom: Phantom, pixels: Pixels
) -> Iterator[NDArray[np.uint8]]:
    """Renders the case of each row of `changed`, with the sex and scanner that the row gives."""
    for row, values in progress(changed.iterrows(), len(changed), "rendering images"):
        case = replace(case_at(paths[row], phantom.seed), **values)
        yield fit(render(case), pixels)[np.newaxis]
