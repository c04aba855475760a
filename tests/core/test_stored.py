from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.limits import Limits
from shortcut_audit.core.storage import Arrays, PredictionTables, Stored, load


@dataclass(frozen=True)
class Inner(Stored):
    pixels: NDArray[np.uint8]


@dataclass(frozen=True)
class Outer(Stored):
    table: pd.DataFrame
    predictions: PredictionTables
    limits: Limits
    parts: dict[str, Inner]
    examples: Arrays = field(default_factory=dict)
    absent: Inner | None = None
    shares: list[float] = field(default_factory=list)


def test_a_result_loads_as_it_was_saved_also_from_parts_that_lie_apart(tmp_path):
    table = pd.DataFrame({"sample_id": ["007"], "p_1": [0.25]})
    inner = Inner(np.arange(4, dtype=np.uint8))
    Outer(table, {"a/b": table}, Limits(auc=0.8), {"one": inner}, shares=[0.5]).save(tmp_path)
    loaded = Outer.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.table, table)
    pd.testing.assert_frame_equal(loaded.predictions["a/b"], table)
    assert (loaded.limits.auc, dict(loaded.examples), loaded.absent) == (0.8, {}, None)
    assert loaded.shares == [0.5]
    assert loaded.parts["one"].pixels.tolist() == [0, 1, 2, 3]
    assert (tmp_path / "predictions/a/b.csv").is_file()

    files = {"table": [tmp_path / "table.parquet"] * 2, "predictions": tmp_path / "predictions"}
    apart = load(Outer, files | {"limits": {"auc": 0.9}, "parts": {"x": tmp_path / "parts/one"}})
    assert (len(apart.table), apart.limits.auc, list(apart.parts)) == (2, 0.9, ["x"])
