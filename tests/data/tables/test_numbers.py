import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables.numbers import numbers, with_decimal_points


def parsed(*cells, decimal=None):
    return numbers(pd.Series(cells, range(2, len(cells) + 2), "str", "Age"), decimal).tolist()


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
)
def test_numbers_survive_any_decimal_and_thousands_mark(cents, marks):
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    values = [amount / 100 for amount in cents]
    assert parsed(*(f"{value:,.2f}".translate(spelling) for value in values)) == values


def test_dicom_ages_and_missing_values():
    assert parsed("058Y", "006M", "", "n/a") == pytest.approx(
        [58, 0.5, float("nan"), float("nan")], nan_ok=True
    )


def test_thousands_or_decimals_is_asked_and_not_guessed():
    with pytest.raises(AuditError, match=r"'Age', row 3 \('1,234'\).*dataset\.decimal"):
        parsed("12", "1,234")
    assert parsed("12", "1,234", decimal=",") == [12, 1.234]
    assert parsed("1,5", "1,234") == [1.5, 1.234]


def test_a_word_among_numbers_is_named_with_its_row():
    with pytest.raises(AuditError, match=r"row 3 \('old'\): not a number"):
        parsed("12", "old")


@pytest.mark.parametrize(("cells", "decimal"), [(["1,234", "2.5"], "."), (["1.234", "2,5"], ",")])
def test_a_stated_decimal_mark_leaves_an_attribute_unambiguous(cells, decimal):
    assert with_decimal_points(pd.Series(cells), decimal).tolist() == ["1234", "2.5"]
