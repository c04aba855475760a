"""How text that people typed is compared."""

import re
import unicodedata

NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def fold(text: str) -> str:
    """Ignore letter case, stray spaces and how accents are composed."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def value_key(text: str) -> str:
    """Like `fold`, and `1`, `1.0` and `1,00` are one value. `01` and `1,000` stay apart."""
    folded = fold(text).replace("\N{MINUS SIGN}", "-")
    if (
        folded.isdigit()
        or not NUMBER.fullmatch(folded)
        or re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", folded)
    ):
        return folded
    return re.sub(r"\.0+$", "", folded.replace(",", "."))
