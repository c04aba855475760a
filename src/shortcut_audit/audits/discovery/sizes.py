"""How many images discovery needs, and how many it edits."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

# Below the first numbers of labelled images and of groups, nothing is searched. Below the second,
# the search misses too many shortcuts for a pass.
FEWEST_TO_SEARCH, FEWEST_TO_PASS = (200, 50), (600, 150)
# The edits share this part of a pass, and at least so many images.
EDITED_SHARE, FEWEST_EDITED = 1 / 4, 190
# The images that the model is shown for one candidate.
FEWEST_PER_TEST, PER_SUSPECT, MOST_PER_TEST = 100, 220, 450


def edit_budgets(images: int, suspects: Iterable[bool]) -> Iterator[int]:
    """Each candidate's images in turn. Those that may be shortcuts get more, and come first."""
    left = total = max(int(EDITED_SHARE * images), FEWEST_EDITED)
    for is_suspect in suspects:
        wanted = max(PER_SUSPECT if is_suspect else FEWEST_PER_TEST, total // 3)
        budget = min(wanted, MOST_PER_TEST, left) * (left >= FEWEST_PER_TEST)
        left -= budget
        yield budget


def images_lacking(tested: pd.DataFrame, fewest: tuple[int, int]) -> int:
    """How many more images of the same mix would make enough images and groups."""
    images, groups = fewest
    per_group = len(tested) / max(tested["group_id"].nunique(), 1)
    return max(max(images, math.ceil(groups * per_group)) - len(tested), 0)
