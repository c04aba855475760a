"""Tables of predictions as their owners write them."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, samples_table
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from shortcut_audit.api import AuditError, audit_predictions
from shortcut_audit.core.errors import listing
from shortcut_audit.core.metrics import log_odds
from shortcut_audit.core.tasks import with_complement
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.external.config import ExternalModel, OutputSpec
from shortcut_audit.models.external.tables import listed_probabilities, table_classifier
from shortcut_audit.models.verification import better_order

STEMS = [f"Röntgen{n}_jpg.rf.a{n}" for n in range(200)]
LABELS = np.arange(200) % 2
SAMPLES = samples_table(LABELS).assign(path=[f"{stem}.jpg" for stem in STEMS])
TABLE = pd.DataFrame({"path": SAMPLES["path"], "score": np.linspace(0.1, 0.9, 200)})


@pytest.fixture
def read(tmp_path):
    def probabilities(table, **settings):
        table.to_csv(file := tmp_path / "scores.csv", index=False)
        model = ExternalModel(name="m", predictions=file, **{"output": "probabilities"} | settings)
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


def test_a_column_without_numbers_holds_no_scores(read):
    table = TABLE.assign(Remarks=np.where(LABELS, "blurred", ""), Spare="")
    np.testing.assert_array_equal(read(table)[:, 1], TABLE["score"])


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


def test_tiny_probabilities_that_rank_well_are_not_constant(tmp_path):
    TABLE.assign(score=TABLE["score"] * 1e-9).to_csv(file := tmp_path / "s.csv", index=False)
    model = ExternalModel(name="m", predictions=file, output="probabilities")
    found = table_classifier(model, Cohort(SAMPLES), Source(root=tmp_path, columns=COLUMNS)).scores
    assert (np.diff(found[:, 1]) > 0).all()


def test_a_sheet_and_an_encoding_are_named_as_for_a_label_table(tmp_path):
    table, source = TABLE, Source(root=tmp_path, columns=COLUMNS)
    table = table.rename(columns={"score": "оценка"}).assign(path=SAMPLES["sample_id"])
    table = table.rename(columns={"path": "sample_id"})
    table.to_csv(tmp_path / "s.csv", encoding="cp1251")
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        table[:9].to_excel(book, sheet_name="pilot")
        table.to_excel(book, sheet_name="final")
    for file, told in {"s.csv": {"encoding": "cp1251"}, "s.xlsx": {"sheet": "final"}}.items():
        given = {"predictions": tmp_path / file, "output": "probabilities", "head": "оценка"}
        found = listed_probabilities(
            ExternalModel(name="m", **given, **told), SAMPLES, SAMPLES, source
        )
        assert found[:, 1] == pytest.approx(TABLE["score"])


@pytest.mark.parametrize("classes", [[*map(str, range(12))], ["bacterial", "COVID", "Normal"]])
def test_outputs_in_the_order_of_an_image_folder_are_noticed(tmp_path, classes):
    labels, order = np.arange(240) % len(classes), np.argsort(classes)
    samples = samples_table(labels).assign(class_name=np.array(classes)[labels])
    scores = pd.DataFrame(softmax(4 * np.eye(len(classes))[labels], axis=1)[:, order])
    scores = scores.add_prefix("p_").assign(path=samples["path"])
    scores.to_csv(file := tmp_path / "s.csv", index=False)
    model, told = (
        ExternalModel(name="m", predictions=file, output="probabilities"),
        listing(sorted(classes)),
    )
    with pytest.raises(AuditError, match=f"far better in the order {told}"):
        table_classifier(model, Cohort(samples), Source(root=tmp_path, columns=COLUMNS))
    frame = scores.assign(y=samples["class_name"])
    with pytest.raises(AuditError, match=f"far better in the order {told}"):
        audit_predictions(frame, "y", list(scores)[:-1], classes=classes)


@pytest.mark.parametrize("count", [3, 12, 100])
def test_a_random_or_lopsided_model_has_no_better_order(count):
    random, labels = np.random.default_rng(0), np.arange(200) % count
    for bias in [0, 1] * 20:
        scores = random.random((200, count)) + bias * np.eye(count)[1]
        assert better_order(labels, scores, [*map(str, range(count))]) is None


def test_large_logits_of_several_tasks_keep_their_ranks():
    logits = np.linspace(-200, 200, 4000).reshape(-1, 2)
    reader = OutputAdapter("m", OutputSpec(output="logits"), ["a", "b"], ["a", "b"], tasks=True)
    found = reader.probabilities(logits)
    assert (np.diff(log_odds(with_complement(found[:, 0]), 1)) > 0).all()
    np.testing.assert_allclose(found, expit(logits), atol=1e-8)
