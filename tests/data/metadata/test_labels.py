import pandas as pd
import pytest
from helpers import fates

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.description import label_counts
from shortcut_audit.data.metadata.labels import classify

CODED = {"Finding": ["1.0", "0.0", "-1.0", "", ""], "No Finding": ["", "", "", "1.0", ""]}
UNCERTAIN, BLANK = "label is uncertain", "label is blank"


def test_codes_need_a_policy(harmonised):
    with pytest.raises(AuditError, match=r"1 x -1, 2 x blank.*dataset\.uncertain.*dataset\.blank"):
        harmonised(CODED)


@pytest.mark.parametrize(
    ("uncertain", "blank", "expected"),
    [
        ("drop", "negative", [UNCERTAIN, "no", "no"]),
        ("positive", "drop", ["yes", BLANK, BLANK]),
        ("negative", "unlabelled", ["no", None, None]),
        ("unlabelled", "no_finding", [None, "no", BLANK]),
    ],
)
def test_each_policy(harmonised, uncertain, blank, expected):
    rows = harmonised(CODED, uncertain=uncertain, blank=blank, classes={"no": 0, "yes": 1})
    assert fates(rows) == ["yes", "no", *expected]
    counts = label_counts(rows, {"": None}).groupby("value")["rows"].sum()
    assert counts.to_dict() == {"1": 1, "0": 1, "-1": 1, "": 2}


def test_several_labels_in_a_cell_match_whole(harmonised):
    cells = ["Normal", "Mass|effusion ", "['x', ' Effusion']", "old Effusion", "Normal|Effusion"]
    classes = {"no": "Normal", "yes": "Effusion"}
    rows = harmonised({"Finding": cells}, classes=classes, label_separator="|")
    assert fates(rows) == [
        "no",
        "yes",
        "yes",
        "label is in no class",
        "label is in several classes",
    ]
    with pytest.raises(AuditError, match=r"row 3 .*dataset\.label_separator"):
        harmonised({"Finding": cells}, classes=classes)


def test_the_order_of_classes_gives_the_index(harmonised):
    cells = {"Finding": ["10", "9", "2.0", "2"]}
    assert harmonised(cells)["label"].tolist() == [2, 1, 0, 0]
    assert harmonised(cells, classes={"z": 9, "a": "*"})["label"].tolist() == [1, 0, 1, 1]


def test_a_word_for_missing_does_not_become_a_class(harmonised):
    with pytest.raises(AuditError, match=r"row 4 \('N/A'\): a class, or a missing label"):
        harmonised({"Finding": ["a", "b", "N/A"]})


def test_a_misspelt_class_is_named(harmonised):
    with pytest.raises(AuditError, match="Did you mean 'Effusion'"):
        harmonised({"Finding": ["No", "Effusion"]}, classes={"a": "No", "b": "Efusion"})


def test_a_slip_among_codes_is_named(harmonised):
    with pytest.raises(AuditError, match=r"row 14 \('\?'\): the other labels are 1, 0"):
        harmonised({"Finding": [1, 0, -1] * 4 + ["?"]}, classes={"no": "*", "yes": 1})


def test_a_second_separator_is_named(harmonised):
    with pytest.raises(AuditError, match=r"row 4 .*Separate all by ';'"):
        harmonised(
            {"Finding": ["c", "a;b", "a|b"]}, classes={"no": "*", "yes": "a"}, label_separator=";"
        )


def test_a_note_in_one_cell_is_no_class(caplog):
    cells = pd.Series(["normal", "effusion"] * 20 + ["ask Erika Muster"], dtype="str", name="y")
    found = classify(cells, None, None, [])
    assert (found.classes, found.reasons.dropna().to_dict()) == (
        ["effusion", "normal"],
        {40: "label is in no class"},
    )
    assert "row 40 ('ask Erika Muster'): too rare" in caplog.text
