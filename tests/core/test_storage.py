import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import binary, samples_table

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import FORMAT_KEY, atomic
from shortcut_audit.core.predictions import (
    predictions_table,
    probabilities_in,
    read_predictions,
    write_predictions,
)
from shortcut_audit.core.tables import read_table


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "a") as scratch:
        scratch.write_text("ne")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_table_from_a_newer_release_is_refused(tmp_path):
    pq.write_table(pa.table({"a": [1]}, metadata={FORMAT_KEY: "99"}), tmp_path / "t.parquet")
    with pytest.raises(AuditError, match="Upgrade"):
        read_table(tmp_path / "t.parquet")


def test_predictions_are_matched_by_id_and_keep_their_precision(tmp_path):
    samples = samples_table([0, 1, None], split=["train", "test", "test"])
    probabilities, file = binary([1e-17, 1 / 3, 1 - 1e-12]), tmp_path / "p.csv"
    write_predictions(predictions_table(samples, probabilities, 1), file)
    table = read_predictions(file)
    np.testing.assert_allclose(probabilities_in(table, samples[::-1]), probabilities[::-1], 1e-12)
    written = pd.read_csv(file)
    assert list(written) == ["sample_id", "split", "domain", "label", "p_0", "p_1"]
    assert written["domain"].tolist() == ["env1_in", "env1_out", "env1_out"]
    with pytest.raises(AuditError, match="no prediction for 1 of the 4"):
        probabilities_in(table, samples_table([0, 1, 0, 1]))
