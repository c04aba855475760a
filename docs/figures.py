"""Writes the tables of measurements.md from benchmarks/figures/: python docs/figures.py

    <!-- figures data-decoding training -->       what these runs have told, a row for each figure
    <!-- figures repair-real repair-planted: Repairs -->    their tables of that name, merged

Each block reaches to `<!-- end -->`.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from measuring import FIGURES, in_words

PAGE = Path(__file__).with_name("measurements.md")
BLOCK = re.compile(r"(<!-- figures ([\w\- ]+?)(?:: ([^\n]+))? -->\n).*?(<!-- end -->)", re.DOTALL)


def page() -> str:
    return BLOCK.sub(filled, PAGE.read_text(encoding="utf-8"))


def filled(block: re.Match[str]) -> str:
    start, names, title, end = block.groups()
    runs = [json.loads((FIGURES / f"{name}.json").read_bytes()) for name in names.split()]
    if title:
        return f"{start}{merged(title, [run['tables'][title] for run in runs])}\n{end}"
    rows = [[what, in_words(figure)] for run in runs for what, figure in run["figures"].items()]
    return f"{start}{markdown(['Figure', 'Measured'], rows)}\n{end}"


def merged(title: str, tables: list[dict[str, Any]]) -> str:
    cells: dict[str, dict[str, str]] = {}
    for table in tables:
        forms = table["forms"]
        for label, row in table["rows"].items():
            for column, value in row.items():
                cells.setdefault(label, {})[column] = cell(value, forms.get(label, forms[column]))
    columns = dict.fromkeys(column for row in cells.values() for column in row)
    rows = [[label, *(row.get(column, "") for column in columns)] for label, row in cells.items()]
    return markdown([title, *columns], rows)


def cell(value: float | str | None, form: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return format(value, form)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    first, *others = (f"| {' | '.join(row)} |\n" for row in [header, *rows])
    return "".join([first, "|---" * len(header) + "|\n", *others])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
