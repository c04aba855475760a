import pandas as pd
import pytest
from helpers import COLUMNS, fates, rows_of, values, write_dataset

from shortcut_audit.core.errors import AuditError


def test_identifiers_and_attributes_stay_text(harmonised):
    texts = ["007", "7", "9" * 39, "9" * 38 + "8", "1.10", "1.1", "NA", "=1+1"]
    rows = harmonised({"Patient": texts, "Site": texts}, attributes={"site": "site"})
    assert values(rows["site"]) == texts
    assert values(rows["group_id"])[2:6] == texts[2:6]


def test_one_value_in_several_spellings_is_one(harmonised):
    rows = harmonised({"Patient": ["P1", "P1", "p1 ", "p2"]})
    assert values(rows["group_id"]) == ["P1", "P1", "P1", "p2"]


def test_an_identifier_that_a_spreadsheet_rounded_is_refused(harmonised):
    with pytest.raises(AuditError, match=r"row 2 \('9E\+15'\).*rounded"):
        harmonised({"Patient": ["9E+15", "12"]})


def test_maps_and_bins(harmonised):
    rows = harmonised(
        {"Sex": ["Male", "female", "?", "X"], "Age": ["39,5", "40", "", "060Y"]},
        attributes={
            "sex": {"column": "Sex", "map": {"male": "M", "Female": "F", "?": None}},
            "age": {"bins": [40, 60]},
        },
    )
    assert values(rows["sex"]) == ["M", "F", None, "X"]
    assert values(rows["age"]) == ["under 40", "40 to under 60", None, "60 and over"]


def test_each_filter_gives_its_reason(harmonised):
    rows = harmonised(
        {"View": ["PA", "pa", "L", "PA", "PA"], "Age": [18, 30, "?!", 17, ""]},
        filters=[{"column": "View", "keep": "PA"}, {"column": "Age", "min": 18}],
    )
    assert fates(rows) == ["a", "b", "View is not PA", "Age is below 18", "Age is blank"]


def test_a_row_listed_twice_counts_once_unless_the_two_disagree(harmonised):
    cells = {"File": ["images/0.png", "images/1.png", "images/0.png"], "Patient": [1, 2, 1]}
    assert fates(harmonised(cells)) == ["a", "b", "listed twice"]
    with pytest.raises(AuditError, match=r"row 2 .*row 4 .*different values"):
        harmonised(cells | {"Finding": ["a", "b", "b"]})


def test_all_problems_are_told_at_once(harmonised):
    with pytest.raises(AuditError) as error:
        harmonised(
            {"Age": [1, "old"], "Fold": ["train", "holdout"], "File": ["../x.png", "images/1.png"]},
            columns=COLUMNS | {"split": "Fold", "group": "Patent"},
            attributes={"age": {"bins": 40}},
        )
    for place in ("'File', row 2", "'Age', row 3", "'Fold', row 3", "Did you mean 'Patient'"):
        assert place in str(error.value)


def test_a_patient_has_one_name_and_a_word_for_missing_is_none(harmonised):
    rows = harmonised({"Patient": ["007", "", "P-08", "7", "N/A", "p-8", "unknown", "70"]})
    assert pd.factorize(rows["group_id"])[0].tolist() == [0, 1, 2, 0, 3, 2, 4, 5]


def test_the_reason_for_a_filter_names_no_patient_and_no_file(tmp_path):
    filters = [{"column": "Patient", "drop": "001"}, {"column": "File", "drop": "images/007.png"}]
    reasons = rows_of(**write_dataset(tmp_path, 12), filters=filters)["reason"].dropna()
    assert set(reasons) == {f"{name} is among the 1 listed value" for name in ("Patient", "File")}


def test_a_word_for_missing_stays_a_value(tmp_path):
    dataset = write_dataset(tmp_path, 12)
    (tmp_path / "labels.csv").write_text((tmp_path / "labels.csv").read_text().replace(",B", ",NA"))
    assert set(rows_of(**dataset)["site"]) == {"A", "NA"}
