"""The outputs of the stress test's steps, which its checks and its section read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import pandas as pd

from shortcut_audit.core.wording import where
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.generators.store import Store


@dataclass(frozen=True)
class Results:
    """Each table is named after its file, and holds the rows of all shifts."""

    summary: pd.DataFrame
    agreement: pd.DataFrame
    checks: pd.DataFrame
    artefacts: pd.DataFrame
    prevalence: pd.DataFrame
    flips: pd.DataFrame
    realism: pd.DataFrame
    components: pd.DataFrame
    stores: Sequence[Store] = ()

    def of(self, shift: Shift) -> "Results":
        tables = {name: where(getattr(self, name), shift=shift.key) for name in TABLES}
        stores = [store for store in self.stores if store.intervention == shift.key]
        return Results(**tables, stores=stores)


TABLES = [field.name for field in fields(Results) if field.name != "stores"]
