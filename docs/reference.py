"""Writes the study's keys from its schema, and the Python calls: python docs/reference.py

A key's meaning is the string below it in its section's class. Keys that follow one another without
a string between them share the next one, and one row.
"""

import ast
import inspect
import itertools
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import calls
import yaml
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from shortcut_audit.core.settings import Settings
from shortcut_audit.study.schema import Study

PAGES = [Path(__file__).parents[1] / "config" / name for name in ("README.md", "generators.md")]
BLOCK = re.compile(r"(<!-- keys of (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def subclasses(section: type) -> Iterator[Any]:
    yield section
    for subclass in section.__subclasses__():
        yield from subclasses(subclass)


BY_NAME = {section.__name__: section for section in subclasses(Settings)} | {"Study": Study}
# Each section that has a table, with its page.
SECTIONS = {
    BY_NAME[block[2]]: file
    for file in PAGES
    for block in BLOCK.finditer(file.read_text(encoding="utf-8"))
}


def page(file: Path) -> str:
    text = file.read_text(encoding="utf-8")
    text = BLOCK.sub(lambda block: f"{block[1]}{table(BY_NAME[block[2]])}\n{block[3]}", text)
    return text.replace(f"]({file.name}#", "](#")


def table(section: type[Settings]) -> str:
    """Of the keys that it inherits from a section with a table, it gives only new defaults."""
    base = next((own for own in section.__mro__[1:] if own in SECTIONS), Settings)
    fields, inherited = section.model_fields, base.model_fields
    lines = [f'<a name="{anchor(section)}"></a>', ""]
    if section.__name__ == "Part":  # Its keys stand in the dataset's table.
        inherited = section.__base__.model_fields
    elif inherited:
        changed = [key for key in inherited if default(fields[key]) != default(inherited[key])]
        defaults = ", ".join(entry(section, key) for key in changed)
        but = f", but with {defaults}" if changed else ""
        lines += [f"It also takes [these keys]({link(base)}){but}.", ""]
    rows, own_keys = {}, [key for key in fields if key not in inherited]
    for said, group in itertools.groupby(own_keys, lambda key: meaning(section, key)):
        keys = list(group)
        entries = ", ".join(entry(section, key) for key in keys)
        further = "".join(choices(fields[key], said, key if keys[1:] else "") for key in keys)
        rows[entries] = said + further
    return "\n".join([*lines, *calls.table("Key", rows), ""])


def entry(section: type[Settings], key: str) -> str:
    """The key with its default, as a link if it holds one kind of section."""
    field = section.model_fields[key]
    text = f"`{key}: {default(field)}`" if default(field) else f"`{key}`"
    if len(below := sections_in(field.annotation)) == 1:
        text = f"[{text}]({link(below[0])})"
    is_filled_in = meaning(section, key).startswith("By default")  # A validator does that.
    return f"**{text}**" if field.is_required() and not is_filled_in else text


def choices(field: FieldInfo, said: str, key: str) -> str:
    """A sentence with the values that a key takes, unless its row names them all."""
    if len(below := sections_in(field.annotation)) > 1:
        options = [f"[{own.__name__}]({link(own)})" for own in below]
    else:
        values = [own for own in leaves(field.annotation) if isinstance(own, str)]
        if all(f"`{own}`" in said or own in re.split(r"[][, ]", default(field)) for own in values):
            return ""
        options = [f"`{own}`" for own in values]
    return f" {f'`{key}`' if key else 'It'} takes {', '.join(options[:-1])} or {options[-1]}."


def leaves(kind: Any) -> list[Any]:
    """The classes and the literal values in an annotation."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [leaf for own in get_args(kind) for leaf in leaves(own)] or [kind]


def sections_in(kind: Any) -> list[type]:
    return [own for own in leaves(kind) if isinstance(own, type) and issubclass(own, Settings)]


def anchor(section: type) -> str:
    return f"keys-{listed(section).__name__.lower()}"


def link(section: type) -> str:
    return f"{SECTIONS[listed(section)].name}#{anchor(section)}"


def listed(section: type) -> Any:
    return next(own for own in section.__mro__ if own in SECTIONS)


def default(field: FieldInfo) -> str:
    if field.is_required() or (value := briefly(field.default)) in (None, [], {}):
        return ""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1000)
    return text.strip()[1:-1]


def briefly(value: Any) -> Any:
    """Of a section, only what differs from its table."""
    if isinstance(value, list):
        return [briefly(own) for own in value]
    if not isinstance(value, Settings):
        return to_jsonable_python(value)
    fields = listed(type(value)).model_fields
    found = {key: briefly(own) for key, own in value}
    return {
        key: own
        for key, own in found.items()
        if fields[key].is_required() or own != briefly(fields[key].default)
    }


def meaning(section: type[Settings], key: str) -> str:
    known = (meanings(own) for own in section.__mro__ if issubclass(own, Settings))
    return next(own[key] for own in known if key in own)


@cache
def meanings(section: type) -> dict[str, str]:
    body = ast.parse(inspect.getsource(section)).body[0].body
    found, waiting = {}, []
    for node in body:
        if isinstance(node, ast.AnnAssign) and node.target.id not in section.__base__.model_fields:
            waiting.append(node.target.id)
        elif isinstance(node, ast.Expr):
            found |= dict.fromkeys(waiting, " ".join(node.value.value.split()))
            waiting = []
    return found


if __name__ == "__main__":
    for file in PAGES:
        file.write_text(page(file), encoding="utf-8")
    calls.PAGE.write_text(calls.page(), encoding="utf-8")
