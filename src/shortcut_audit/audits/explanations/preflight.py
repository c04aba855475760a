"""What explanations need of the data, and of an external model."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.audit import ExplanationsAudit
from shortcut_audit.audits.explanations.cases import choose_cases
from shortcut_audit.audits.explanations.verdict import FEWEST_GROUPS_FOR_VERDICT
from shortcut_audit.core.errors import problems_in
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.edits.injection import require_reachable

if TYPE_CHECKING:
    from shortcut_audit.models.classifier import Classifier

MANY_CASES = 10_000

log = logging.getLogger(__name__)


def problems(audit: ExplanationsAudit, samples: pd.DataFrame) -> list[str]:
    settings, messages = audit.settings, list[str]()
    with problems_in(messages):
        cases = choose_cases(samples, settings.pairs, settings.images, 1, settings.split)
        if cases["group_id"].nunique() < FEWEST_GROUPS_FOR_VERDICT:
            log.warning("Too few images are explained for a verdict. Raise explanations.images.")
        if len(cases) > MANY_CASES:
            log.warning("Each run explains %d cases. Narrow explanations.pairs.", len(cases))
    with problems_in(messages):
        rates = [Rates(rate, 0) for rate in settings.inject_p]
        require_reachable(samples, rates, audit.study.shortcut.marked_class)
    if audit.marker:
        with problems_in(messages):
            decal_of(audit.marker, audit.study.dataset.image_size)
    return messages


def try_model(
    audit: ExplanationsAudit, name: str, classifier: "Classifier", images: NDArray[np.uint8]
) -> None:
    """A subject needs a gradient, and weights that its control can shuffle."""
    from shortcut_audit.audits.explanations.diffusion.explaining import Steering, View
    from shortcut_audit.data.conditions import Condition

    if name in audit.subjects:
        condition = Condition(images, np.arange(2))
        Steering(classifier, View(condition, condition)).require_gradient(name)
        classifier.untrained(0)
