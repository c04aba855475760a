"""The outputs of this audit's steps, which its checks and its section read."""

from dataclasses import dataclass

import pandas as pd

from shortcut_audit.generators.store import Store


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    stores: list[Store]
