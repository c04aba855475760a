"""What a repair needs of the data and of the model, checked before any job starts."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.cells import Cells, shortages
from shortcut_audit.audits.repair.config import CHEAP
from shortcut_audit.audits.repair.parts import Parts
from shortcut_audit.audits.repair.targets import named_levels
from shortcut_audit.core.errors import problems_in
from shortcut_audit.data.discovered import rank_in
from shortcut_audit.data.samples import class_names
from shortcut_audit.models.config import Model

if TYPE_CHECKING:
    from shortcut_audit.models.classifier import Classifier


def problems(audit: RepairAudit, samples: pd.DataFrame) -> list[str]:
    settings, messages = audit.settings, list[str]()
    parts = Parts.of(samples, audit.divides_the_test_split, isinstance(audit.model, Model))
    with problems_in(messages):
        names = [name for name in settings.attributes if name in samples or not rank_in(name)]
        levels = named_levels(parts, names, [])
        pool, judged = (
            Cells.of(r, class_names(samples), levels) for r in (parts.pool, parts.judged)
        )
        messages += shortages(
            pool, parts.held_out(set(settings.methods or []) <= set(CHEAP)), judged
        )
    return messages


def try_model(
    audit: RepairAudit, name: str, classifier: "Classifier", images: NDArray[np.uint8]
) -> None:
    from shortcut_audit.audits.repair.last_layer import LastLayer
    from shortcut_audit.data.conditions import Condition

    if name == audit.model.name:
        LastLayer.of(classifier, Condition(images, np.arange(len(images))))
