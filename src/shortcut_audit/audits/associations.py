"""Names the known attributes that go with a division of the images."""

from collections.abc import Mapping

import pandas as pd
from scipy.stats.contingency import association

from shortcut_audit.core.metrics import Mask
from shortcut_audit.core.summaries import Row

# From this Cramér's V on, an attribute is named as going with the division.
GOES_WITH = 0.3
# From this one on, the two count as the same cause.
MIRRORS = 0.6


def associations(members: Mask, levels: Mapping[str, pd.Categorical]) -> Row:
    """Each attribute is named with the level that is most typical of the members."""
    found = []
    for name, values in levels.items():
        counts = pd.crosstab(values, members)
        if min(counts.shape) > 1:
            # Chance alone adds this much to the square of V.
            squared = association(counts) ** 2 - (len(counts) - 1) / len(values)
            shares = counts / counts.sum()
            found.append((max(squared, 0) ** 0.5, name, (shares[True] - shares[False]).idxmax()))
    found = sorted((entry for entry in found if entry[0] >= GOES_WITH), reverse=True)
    return {
        "goes_with": ", ".join(f"{name} {level} (V {v:.2f})" for v, name, level in found[:3])
        or None,
        "mirrors": next((name for v, name, _ in found if v >= MIRRORS), None),
    }
