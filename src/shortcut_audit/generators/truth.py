"""The phantom's true counterfactuals, against which learned ones can be held."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.progress import progress
from shortcut_audit.data.images.fitting import fit
from shortcut_audit.data.phantom.cases import case_at
from shortcut_audit.data.phantom.render import render
from shortcut_audit.study.dataset import Phantom, Pixels


def true_counterfactuals(
    changed: pd.DataFrame, phantom: Phantom, pixels: Pixels
) -> Iterator[NDArray[np.uint8]]:
    """Each row's case, rendered with the sex and scanner that the row now has."""
    for row in progress(changed.itertuples(), len(changed), "rendering images"):
        case = replace(case_at(row.path, phantom.seed), sex=row.sex, scanner=row.scanner)
        yield fit(render(case), pixels)[np.newaxis]
