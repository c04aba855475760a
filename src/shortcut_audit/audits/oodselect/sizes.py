"""How large the selected subsets are."""

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError

DEFAULT_SHARES = (0.05, 0.1, 0.25, 0.5)
SMALLEST_DEFAULT = 10


def subset_sizes(asked: list[int] | None, pool: int, owner: str = "The zoo") -> NDArray[np.intp]:
    sizes = asked or [max(SMALLEST_DEFAULT, round(share * pool)) for share in DEFAULT_SHARES]
    if max(sizes) >= pool:
        raise AuditError(
            f"{owner} has {pool} labelled target images, too few for OODSelect to choose "
            f"{max(sizes)}. Lower oodselect.sizes, choose a larger target, or leave it out with "
            "`audits: [shortcut, stress]`."
        )
    return np.unique(sizes)
