"""Which audits a study runs, and why it leaves out the others."""

from dataclasses import dataclass
from typing import Literal, get_args

Audit = Literal["review", "shortcut", "counterfactuals", "stress", "explanations", "oodselect"]
AUDITS: tuple[Audit, ...] = get_args(Audit)
A_SHIFT = "needs a shift. Add one, such as `shifts: [{attribute: site, source: [A], target: [B]}]`."


@dataclass(frozen=True)
class Means:
    """What a study has."""

    images: bool
    one_label: bool
    training_split: bool
    shifts: bool
    interventions: bool
    generators: bool
    # Of its models: one that is trained here, one that can be run, and one with a gradient.
    trained: bool
    runnable: bool
    differentiable: bool

    def lack(self, audit: str) -> str | None:
        """What the study would have to declare. Asking for such an audit is a mistake."""
        if not self.images and audit != "oodselect":
            return "needs images, and the dataset is text. Only 'oodselect' works on text."
        if audit in ("stress", "oodselect") and not self.shifts:
            return A_SHIFT
        if audit == "counterfactuals" and not self.interventions:
            return f"{A_SHIFT} Or declare a `graph`."
        return None

    def obstacle(self, audit: str) -> str | None:
        """What its models or data cannot support. Such an audit is skipped."""
        obstacles = {
            "works on one label, and the study has several tasks.": (
                audit != "review" and not self.one_label
            ),
            "trains models with a marker, and the study has only finished ones.": (
                audit == "shortcut" and not self.trained
            ),
            "shows a model new images, which a table of predictions cannot read.": (
                audit in ("stress", "explanations") and not self.runnable
            ),
            "needs a gradient, which neither ONNX nor a `transform` gives.": (
                audit == "explanations" and not self.differentiable
            ),
            "needs a generator, and the study has none.": (
                audit in ("counterfactuals", "stress") and not self.generators
            ),
            "trains networks of its own, and the study declares all images to be test data.": (
                audit != "review" and not self.training_split
            ),
        }
        return self.lack(audit) or next((why for why, holds in obstacles.items() if holds), None)
