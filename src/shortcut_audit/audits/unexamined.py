"""What every audit leaves open, whatever its numbers are."""

from collections.abc import Iterator

from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.limits import Requirements


def always_open(requirements: Requirements) -> Iterator[Unexamined]:
    if not (requirements.sensitivity or requirements.specificity):
        what = "Whether the model's sensitivity and specificity are enough for its use."
        yield Unexamined(what, "State the minimum of each in `requirements`.")
    yield Unexamined(
        "Anything that these images and attributes do not show. This is not external validation.",
        "Test the model on labelled images from the hospital that will use it.",
    )
