"""Finds samples by paths that another machine or program wrote."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from shortcut_audit.core.text import fold
from shortcut_audit.data.images.picture import IMAGE_SUFFIXES

SUFFIX = f"(?i)(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})$"


def positions_of(paths: pd.Series, known: pd.Series, names_suffice: bool) -> np.ndarray:
    """Returns each path's position in `known`, or -1 if it has no single match.

    Two paths match if one ends in the other. With `names_suffice`, a file name that only one
    sample has is a match too. Letter case and the composition of accents count only where they
    tell two samples apart.
    """
    if not known.str.contains(SUFFIX).any():
        paths = paths.str.replace(SUFFIX, "", regex=True)
    elif not paths.str.contains(SUFFIX).any():
        known = known.str.replace(SUFFIX, "", regex=True)
    if (folded := known.map(fold)).nunique() == known.nunique():
        paths, known = paths.map(fold), folded
    whole, endings = {}, defaultdict(list)
    for position, path in enumerate(known):
        path_endings = _endings(path)
        whole[path_endings[0]] = -1 if path_endings[0] in whole else position
        for ending in path_endings:
            endings[ending].append(position)
    positions = []
    for path_endings in map(_endings, paths):
        contained = [whole[ending] for ending in path_endings if ending in whole]
        matches = contained[:1] or endings.get(path_endings[0], [])
        if not matches and names_suffice:
            matches = endings.get(path_endings[-1], [])
        positions.append(matches[0] if len(matches) == 1 else -1)
    return np.array(positions, dtype=np.intp)


def _endings(path: str) -> list[str]:
    """Lists the endings of a path, with the longest first."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")] or [""]
    return ["/".join(parts[start:]) for start in range(len(parts))]
