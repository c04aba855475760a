"""Which images are changed for a shift, and to what."""

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.samples import in_target
from shortcut_audit.data.tasks import tested_domains
from shortcut_audit.study.shifts import Shift


def intervene(samples: pd.DataFrame, shift: Shift, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The source's test rows as they are, and with the attribute set to a target value.

    Several target values are drawn as often as they occur among the training images.
    """
    factual, _ = tested_domains(samples, shift)
    targets = samples.loc[
        in_target(samples, shift) & (samples["split"] == "train"), shift.attribute
    ]
    if factual.empty or targets.empty:
        raise AuditError(
            f"The shift {shift.key} needs source images in the test split and target images in "
            f"the training split, but has {len(factual)} and {len(targets)}. Choose larger domains."
        )
    random = np.random.default_rng(seed_for(seed, "intervention", shift.key))
    drawn = random.choice(targets.to_numpy(), len(factual))
    return factual, factual.assign(**{shift.attribute: drawn})
