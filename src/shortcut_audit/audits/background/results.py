"""The outputs of the background check."""

from collections.abc import Mapping
from dataclasses import dataclass

from shortcut_audit.audits.outcomes import Judged
from shortcut_audit.core.storage import Arrays


@dataclass(frozen=True)
class Swaps(Judged):
    # For the class or task with the largest effect: a few images under each of `VERSIONS`.
    examples: Arrays


# Each version of an image: whose inside it has, and whose background. 1 stands for a positive.
VERSIONS = {"positive-positive": (1, 1), "positive-negative": (1, 0)}
VERSIONS |= {"negative-positive": (0, 1), "negative-negative": (0, 0)}
Results = Mapping[str, Swaps]
