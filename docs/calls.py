"""Writes the reference of docs/api.md from the docstrings. docs/reference.py runs it."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path

from shortcut_audit import api

PAGE = Path(__file__).parent / "api.md"
BLOCK = re.compile(r"(<!-- call (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def page() -> str:
    text = PAGE.read_text(encoding="utf-8")
    return BLOCK.sub(lambda block: f"{block[1]}{reference(block[2])}\n{block[3]}", text)


def reference(name: str) -> str:
    function = getattr(api, name)
    parts = sections(function)
    lines = [f"`{name}({signature(function)})`", "", " ".join(parts[""].split()), ""]
    rows = {f"`{keys.replace(', ', '`, `')}`": said for keys, said in arguments(function).items()}
    lines += table("Argument", rows)
    return "\n".join([*lines, "", f"**Returns:** {' '.join(parts['Returns'].split())}", ""])


def table(heading: str, rows: dict[str, str]) -> list[str]:
    """A single row becomes a line of text."""
    if len(rows) == 1:
        return [f"{keys}: {said}" for keys, said in rows.items()]
    lines = [f"| {keys} | {said} |" for keys, said in rows.items()]
    return [f"| {heading} | Meaning |", "|---|---|", *lines]


def signature(function: Callable[..., object]) -> str:
    """Without the annotations."""
    whole = inspect.signature(function)
    bare = [own.replace(annotation=own.empty) for own in whole.parameters.values()]
    return str(inspect.Signature(bare))[1:-1]


def sections(function: object) -> dict[str, str]:
    opening, *rest = re.split(r"(?m)^(\w+):\n", inspect.getdoc(function))
    return {"": opening, **dict(zip(rest[::2], rest[1::2], strict=True))}


def arguments(function: object) -> dict[str, str]:
    entries = re.findall(r"(?m)^ {4}(\S[^:]*): (.*(?:\n {8}.*)*)", sections(function)["Args"])
    return {" ".join(keys.split()): " ".join(meaning.split()) for keys, meaning in entries}
