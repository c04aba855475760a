"""Writes the tables of measurements.md from benchmarks/figures/: python docs/figures.py

    <!-- figures data-decoding training -->       what these runs have told, a row for each figure
    <!-- figures repair-real repair-planted: Repairs -->    their tables of that name, side by side

Each block reaches to `<!-- end -->`. Below a named table stand the targets that its runs miss.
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
    figures = [pair for run in runs for pair in run["figures"].items()]
    if not title:
        rows = [[what, in_words(figure)] for what, figure in figures]
        return f"{start}{markdown(['Figure', 'Measured'], rows)}\n{end}"
    misses = [f"{what}: {in_words(figure)}.\n" for what, figure in figures if figure["missed"]]
    tables = side_by_side(title, [run["tables"][title] for run in runs])
    return "\n".join([start + tables, *(["".join(misses)] if misses else []), end])


def side_by_side(title: str, tables: list[dict[str, Any]]) -> str:
    labels = dict.fromkeys(label for table in tables for label in table["rows"])
    columns = [(table, column) for table in tables for column in table["forms"]]
    rows = [[label, *(cell(table, label, column) for table, column in columns)] for label in labels]
    return markdown([title, *(column for _, column in columns)], rows)


def cell(table: dict[str, Any], label: str, column: str) -> str:
    value = table["rows"].get(label, {}).get(column)
    if value is None or isinstance(value, str):
        return value or ""
    return format(value, table["forms"][column])


def markdown(header: list[str], rows: list[list[str]]) -> str:
    first, *others = (f"| {' | '.join(row)} |\n" for row in [header, *rows])
    return "".join([first, "|---" * len(header) + "|\n", *others])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
