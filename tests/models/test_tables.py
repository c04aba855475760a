"""Tables of predictions as their owners write them."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, samples_table
from sklearn.metrics import roc_auc_score

from shortcut_audit.api import AuditError, audit_predictions
from shortcut_audit.models.finished.tables import listed_probabilities
from shortcut_audit.study.dataset import Source
from shortcut_audit.study.finished import Finished

STEMS = [f"Röntgen{n}_jpg.rf.a{n}" for n in range(200)]
LABELS = np.arange(200) % 2
SAMPLES = samples_table(LABELS).assign(path=[f"{stem}.jpg" for stem in STEMS])
TABLE = pd.DataFrame({"path": SAMPLES["path"], "score": np.linspace(0.1, 0.9, 200)})


@pytest.fixture
def read(tmp_path):
    def probabilities(table, **settings):
        table.to_csv(file := tmp_path / "scores.csv", index=False)
        model = Finished(name="m", predictions=file, **{"output": "probabilities"} | settings)
        return listed_probabilities(model, SAMPLES, SAMPLES, Source(root=tmp_path, columns=COLUMNS))

    return probabilities


@pytest.mark.parametrize(
    "paths",
    [STEMS, TABLE["path"].str.upper(), [unicodedata.normalize("NFD", p) for p in TABLE["path"]]],
)
def test_paths_match_as_in_a_label_table(read, paths):
    np.testing.assert_array_equal(read(TABLE.assign(path=paths)[::-1])[:, 1], TABLE["score"])


def test_a_column_called_as_the_first_class_is_that_classs(read):
    table = TABLE.rename(columns={"score": "Class0"}).assign(other=0.5)
    np.testing.assert_array_equal(read(table, head="Class0")[:, 0], TABLE["score"])


def test_large_logits_keep_their_ranks(read):
    logits = 45 + 25 * (2 * LABELS - 1 + np.random.default_rng(0).normal(size=200))
    frame = pd.DataFrame(read(TABLE.assign(score=logits), output="logits")).assign(y=LABELS)
    area = audit_predictions(frame, "y", [0, 1]).findings.query("check == 'auc'")["value"].item()
    assert area == pytest.approx(roc_auc_score(LABELS, logits))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE[["path"]].assign(label=LABELS), "no column of scores"),
        (TABLE[["path"]].assign(finding=LABELS), "no column of scores"),
        (TABLE.assign(score=TABLE["score"].mask(TABLE.index == 3, np.inf)), "row 5 .'inf'"),
        (TABLE.assign(score=TABLE["score"].mask(TABLE.index == 3, 1.5)), "row 5 .'1.5'"),
    ],
)
def test_labels_are_no_scores_and_a_slip_is_named(read, table, words):
    with pytest.raises(AuditError, match=words):
        read(table)
