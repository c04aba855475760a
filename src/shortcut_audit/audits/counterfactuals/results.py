"""What its steps have made, for its checks and its section."""

from dataclasses import dataclass

import pandas as pd

from shortcut_audit.generators.store import Store


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    stores: list[Store]
