"""How many images discovery needs."""

import math

import pandas as pd

# Below the first numbers of labelled images and of groups, nothing is searched. Below the second,
# the search misses too many shortcuts for a pass.
FEWEST_TO_SEARCH, FEWEST_TO_PASS = (200, 50), (600, 150)


def images_lacking(tested: pd.DataFrame, fewest: tuple[int, int]) -> int:
    """How many more images of the same mix would make enough images and groups."""
    images, groups = fewest
    per_group = len(tested) / max(tested["group_id"].nunique(), 1)
    return max(max(images, math.ceil(groups * per_group)) - len(tested), 0)
